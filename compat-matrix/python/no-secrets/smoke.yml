files: {old.pem: "-----BEGIN PRIVATE KEY-----\n"}
script:
  replies:
    - calls: [{name: write, arguments: {file_path: new.pem, content: "-----BEGIN PRIVATE KEY-----"}}]
    - expect: that is a private key
      calls: [{name: has_key, arguments: {path: old.pem}}]
    - {expect: "true", say: Refused.}
expect: {answer: Refused.}
