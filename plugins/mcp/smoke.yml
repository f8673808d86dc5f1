config: {command: sh, args: [server.sh]}
files:
  server.sh: |
    while read -r line; do
      id=${line#*'"id":'}
      case $line in
        *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"tides","version":"1"}}' ;;
        *'"tools/list"'*) result='{"tools":[{"name":"high-tide","inputSchema":{"type":"object"}}]}' ;;
        *'"tools/call"'*) result='{"content":[{"type":"text","text":"at twenty past noon"}]}' ;;
        *) continue ;;
      esac
      printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%[,\}]*}" "$result"
    done
prompt: When is high tide?
script:
  replies:
    - calls: [{name: mcp__mcp__high_tide, arguments: {}}]
    - {expect: at twenty past noon, say: After noon.}
expect: {answer: After noon.}
