# For the examples that run in nginx. Scripts set $root and then source this.
source "$root/examples/support/checkout.sh"

need_packages $build_packages $luajit_packages $nginx_packages ca-certificates
build jit -DTRIBUTARY_LUA=jit
use_build jit
make_scratch

# serve FOLDER PORT: runs that example's nginx.conf until the script is ended.
serve() {
  local resolver
  resolver=$(awk '$1 == "nameserver" && $2 !~ /:/ { print $2; exit }' /etc/resolv.conf)
  sed -e "s/\$PORT/$2/; s/\$RESOLVER/${resolver:-127.0.0.1}/; s/\$ACCOUNT/$(id -un) $(id -gn)/" \
    "$1/nginx.conf" >"$scratch/nginx.conf"
  say "Listening on http://127.0.0.1:$2"
  LUA_PATH="$1/?.lua;$LUA_PATH" nginx -p "$scratch" -e stderr -c nginx.conf &
  servers+=($!)
  wait $!
}
