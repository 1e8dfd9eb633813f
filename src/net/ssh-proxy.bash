# shellcheck shell=bash
# ssh takes a proxy only as a command, and not every machine has a netcat that can be one.
proxy_port=$1 host=$2 port=$3
[[ $host != *:* ]] || host="[$host]"

exec 3<>"/dev/tcp/127.0.0.1/$proxy_port"
printf 'CONNECT %s:%s HTTP/1.1\r\n\r\n' "$host" "$port" >&3
read -r _ status reason <&3
if [[ $status != 200 ]]; then
    echo "$reason" >&2
    exit 1
fi
read -r _ <&3
cat <&0 >&3 2>/dev/null &
exec cat <&3
