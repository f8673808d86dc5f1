version: 2
keys:
  deepseek: sample-key
sign_ins:
  openai:
    key: sample-token
    expires: 4102444800
    state:
      client_id: sample-client
      refresh_token: sample-refresh
