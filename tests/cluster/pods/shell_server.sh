# An MCP server for an image with nothing but a shell.
while read -r line; do
    id=$(echo "$line" | sed -n 's/.*"id": *\("[^"]*"\|[0-9]*\).*/\1/p')
    case $line in
        *'"initialize"'*) answer='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
        *'"tools/list"'*) answer='"result":{"tools":[{"name":"whoami","inputSchema":{"type":"object"}}]}' ;;
        *'"tools/call"'*) answer='"result":{"content":[{"type":"text","text":"'$(id -u)'"}]}' ;;
        *'"ping"'*) answer='"result":{}' ;;
        *) answer='"error":{"code":-32601,"message":"Method not found"}' ;;
    esac
    [ -z "$id" ] || echo '{"jsonrpc":"2.0","id":'"$id,$answer}"
done
