extends: standard
plugins: [{id: buoys}, {id: lamp}]
