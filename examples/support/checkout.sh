# Builds the checkout and runs it in place, with a local Cosmos server if one is wanted. Scripts set
# $root and then source this.
source "$root/examples/support/packages.sh"

build_root=$root/.build

# build NAME [CMAKE OPTION]...
build() {
  local folder=$build_root/$1
  [[ -d $folder ]] || say "Building .build/$1"
  mkdir -p "$folder"
  # Two scripts may start at once.
  quietly flock "$folder" cmake -S "$root" -B "$folder" "${@:2}"
  quietly flock "$folder" cmake --build "$folder" --parallel "$(getconf _NPROCESSORS_ONLN)"
}

# Points Lua at the checkout, and at the C modules of that build.
use_build() {
  export LUA_PATH="$root/lua/?.lua;$root/lua/?/init.lua;$root/?.lua;$root/?/init.lua;;"
  export LUA_CPATH="$build_root/$1/?.so;;"
  unset LUA_PATH_5_4 LUA_CPATH_5_4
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

# Makes the certificate of the local servers, and has libcurl trust it.
trust_local_servers() {
  need_packages openssl
  make_certificate trusted
  export SSL_CERT_FILE=$scratch/trusted.pem
  unset CURL_CA_BUNDLE
}

# Starts the specs' gateway as a local Cosmos server, and sets $cosmos_http and $cosmos_https. It needs
# use_build's LUA_PATH.
start_local_cosmos() {
  local ports
  need_packages $gateway_packages
  trust_local_servers
  mkfifo "$scratch/cosmos-ports"
  TRIBUTARY_SPEC_KEY=$emulator_key env -u LUA_CPATH \
    lua5.4 "$root/spec/support/gateway/main.lua" "$scratch/trusted" >"$scratch/cosmos-ports" &
  servers+=($!)
  read -r ports <"$scratch/cosmos-ports"
  [[ $ports =~ \"http\":([0-9]+) ]] && cosmos_http=http://127.0.0.1:${BASH_REMATCH[1]}
  [[ $ports =~ \"https\":([0-9]+) ]] && cosmos_https=https://localhost:${BASH_REMATCH[1]}
}

# The emulator's published key. Local servers take it; it opens no real account.
emulator_key=C2y6yDjf5/R+ob0N8A7Cgv30VRDJIWEHLM+4QDU5DE2nQ9nDuVTqobD4b8mGGyPMbIZnqyMsEcaGQy67XIw/Jw==

# Sets $luanti to Debian's Luanti server. Installing its package would start a server that listens on
# every interface, so it is only unpacked, and what it depends on is installed.
need_luanti() {
  local folder=$build_root/luanti package=luanti-server
  luanti=$folder/usr/libexec/luanti/luantiserver
  need_packages "luanti-data|minetest-data"
  if [[ ! -d /usr/share/luanti ]]; then # Debian 12 has it under its earlier name
    package=minetest-server
    luanti=$folder/usr/lib/minetest/minetestserver
  fi
  [[ -x $luanti ]] && return
  say "Unpacking $package in .build/luanti"
  mkdir -p "$folder"
  (cd "$folder" && quietly apt-get download $package)
  install_packages "$(dpkg-deb --field "$folder"/*.deb Depends)"
  dpkg-deb --extract "$folder"/*.deb "$folder"
}
