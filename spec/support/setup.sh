# Shared by the project's scripts, which set $root and then source this.

build_root=$root/.build
build_packages="build-essential cmake pkg-config lua5.4 liblua5.4-dev libcurl4-openssl-dev libssl-dev
  libjson-c-dev libsqlite3-dev lua-cjson lua-argparse"
# OpenResty's LuaJIT, which nginx's module needs. Debian 13 gave it the plain name.
luajit_packages="luajit2|luajit libluajit2-5.1-dev|libluajit-5.1-dev"
nginx_packages="nginx-light libnginx-mod-http-lua lua-resty-core"
spec_packages="libcmocka-dev lua-busted lua-cqueues lua-dkjson lua-luaossl lua-luv lua-socket luarocks
  locales openssl sqlite3 git zip unzip bsdutils libfaketime util-linux mount"
PATH=$PATH:/usr/sbin

say() { printf '%s\n' "$*" >&2; }

# Installs those of the Debian packages that are missing. Either of "a|b" will do.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    say "This is not Debian or Ubuntu. Install your system's equivalents of:" "$@"
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${Status}' ${package//|/ } 2>/dev/null) == *'ok installed'* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "Installing: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  quietly "${as_root[@]}" apt-get update
  quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get satisfy -y --no-install-recommends "$@"
}

# Shows a command's output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1 </dev/null) || { say "$output"; return 1; }
}

# build NAME [CMAKE OPTION]...
build() {
  local folder=$build_root/$1
  [[ -d $folder ]] || say "Building .build/$1"
  quietly cmake -S "$root" -B "$folder" "${@:2}"
  quietly cmake --build "$folder" --parallel "$(getconf _NPROCESSORS_ONLN)"
}

# Points Lua at the checkout, and at the C modules of that build.
use_build() {
  export LUA_PATH="$root/lua/?.lua;$root/lua/?/init.lua;$root/?.lua;$root/?/init.lua;;"
  export LUA_CPATH="$build_root/$1/?.so;;"
  unset LUA_PATH_5_4 LUA_CPATH_5_4
}

# The local Cosmos server and the official SDK, at the versions of the lock file.
need_node_modules() {
  local folder=$root/spec/support/cosmos
  command -v npm >/dev/null || need_packages nodejs npm
  [[ $folder/node_modules/.package-lock.json -nt $folder/package-lock.json ]] && return
  say "Installing the npm packages of spec/support/cosmos"
  quietly npm ci --prefix "$folder" --ignore-scripts --no-audit --no-fund
}

# Makes $scratch, and sees that it and the servers in $servers go when the script ends.
make_scratch() {
  scratch=$(mktemp -d "${TMPDIR:-/tmp}/tributary.XXXXXX")
  servers=()
  trap 'kill "${servers[@]}" 2>/dev/null || true; rm -rf "$scratch"' EXIT
  export TMPDIR=$scratch
}

# make_certificate NAME: a self-signed $scratch/NAME.pem for localhost, and its key.
make_certificate() {
  quietly openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
    -subj "/O=$1/CN=localhost" -addext subjectAltName=DNS:localhost \
    -keyout "$scratch/$1.key" -out "$scratch/$1.pem"
}

# Starts the local Cosmos server, sets $cosmos_http and $cosmos_https, and has libcurl trust it.
start_local_cosmos() {
  need_node_modules
  need_packages openssl
  make_certificate trusted
  export SSL_CERT_FILE=$scratch/trusted.pem
  unset CURL_CA_BUNDLE
  mkfifo "$scratch/cosmos-ports"
  node "$root/spec/support/cosmos/server.js" "$scratch"/trusted.{pem,key} >"$scratch/cosmos-ports" &
  servers+=($!)
  read -r cosmos_http cosmos_https <"$scratch/cosmos-ports"
}

# The emulator's published key. Local servers take it; it opens no real account.
emulator_key=C2y6yDjf5/R+ob0N8A7Cgv30VRDJIWEHLM+4QDU5DE2nQ9nDuVTqobD4b8mGGyPMbIZnqyMsEcaGQy67XIw/Jw==

# prepare_specs VARIANT: the servers and the environment that spec/support expects.
prepare_specs() {
  make_scratch
  make_certificate stranger
  start_local_cosmos
  [[ -d $build_root/locales/tr_TR ]] ||
    { mkdir -p "$build_root/locales" && localedef -i tr_TR -f ISO-8859-9 "$build_root/locales/tr_TR"; }
  export TRIBUTARY_SPEC_KEY=$emulator_key TRIBUTARY_SPEC_HTTP=$cosmos_http TRIBUTARY_SPEC_HTTPS=$cosmos_https
  export TRIBUTARY_SPEC_JIT_CPATH="$build_root/$1-jit/?.so;;"
  unset TRIBUTARY_CONNECTION_STRING
}
