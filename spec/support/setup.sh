# What the specs need beyond the examples. Scripts set $root and then source this.
source "$root/examples/support/checkout.sh"

spec_packages="libcmocka-dev lua-busted lua-cjson lua-luv luarocks $gateway_packages
  locales openssl sqlite3 git zip unzip bsdutils ccache libfaketime mount"

# need_node_modules FOLDER: its npm packages, at the versions of its lock file.
need_node_modules() {
  local folder=$root/$1
  command -v npm >/dev/null || need_packages nodejs npm
  [[ $folder/node_modules/.package-lock.json -nt $folder/package-lock.json ]] && return
  say "Installing the npm packages of $1"
  quietly npm ci --prefix "$folder" --ignore-scripts --no-audit --no-fund
}

# Starts a Cosmos server that is not ours, and sets $cosmos_http and $cosmos_https.
start_third_party_cosmos() {
  need_node_modules spec/support/cosmosdb-server
  trust_local_servers
  mkfifo "$scratch/cosmos-ports"
  node "$root/spec/support/cosmosdb-server/server.js" "$scratch"/trusted.{pem,key} >"$scratch/cosmos-ports" &
  servers+=($!)
  read -r cosmos_http cosmos_https <"$scratch/cosmos-ports"
}

# prepare_specs VARIANT: the servers and the environment that spec/support expects.
prepare_specs() {
  need_node_modules spec/support/sdk
  make_scratch
  make_certificate stranger
  start_third_party_cosmos
  [[ -d $build_root/locales/tr_TR ]] ||
    { mkdir -p "$build_root/locales" && localedef -i tr_TR -f ISO-8859-9 "$build_root/locales/tr_TR"; }
  export TRIBUTARY_SPEC_KEY=$emulator_key TRIBUTARY_SPEC_HTTP=$cosmos_http TRIBUTARY_SPEC_HTTPS=$cosmos_https
  export TRIBUTARY_SPEC_JIT_CPATH="$build_root/$1-jit/?.so;;"
  # No spec may find a real account or identity.
  unset TRIBUTARY_CONNECTION_STRING ${!AZURE_@} ${!IDENTITY_@} IMDS_ENDPOINT
}
