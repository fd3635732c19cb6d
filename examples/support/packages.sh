# The system packages that the project needs, and a way to install them. Scripts source this.

build_packages="build-essential cmake pkg-config lua5.4 liblua5.4-dev libcurl4-openssl-dev libssl-dev
  libsqlite3-dev libzstd-dev lua-argparse util-linux"
# OpenResty's LuaJIT, which nginx's module needs. Debian 13 gave it the plain name.
luajit_packages="luajit2|luajit libluajit2-5.1-dev|libluajit-5.1-dev"
nginx_packages="nginx-light libnginx-mod-http-lua lua-resty-core"
gateway_packages="lua-cqueues lua-dkjson lua-luaossl lua-socket"
PATH=$PATH:/usr/sbin

say() { printf '%s\n' "$*" >&2; }

# Installs those of the Debian packages that are missing. Either of "a|b" will do.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    say "This is not Debian or Ubuntu. Install your system's equivalents of:" "$@"
    return
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${Status}' ${package//|/ } 2>/dev/null) == *'ok installed'* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "Installing: ${missing[*]}"
  install_packages "$@"
}

# Takes what a package's Depends field may have.
install_packages() {
  local as_root=()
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
