# A smoke scenario has no server to talk to, so this shows a refusal that needs none.
prompt: Fetch my notes.
script:
  replies:
    - calls: [{name: web_fetch, arguments: {url: notes.txt}}]
    - {expect: is no web address, say: That is a file.}
expect: {answer: That is a file.}
