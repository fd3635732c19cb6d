# What the specs need beyond the examples. Scripts set $root and then source this.
source "$root/examples/support/checkout.sh"

spec_packages="libcmocka-dev lua-busted lua-cqueues lua-dkjson lua-luaossl lua-luv lua-socket luarocks
  locales openssl sqlite3 git zip unzip bsdutils libfaketime mount"

# prepare_specs VARIANT: the servers and the environment that spec/support expects.
prepare_specs() {
  need_node_modules spec/support/sdk
  make_scratch
  make_certificate stranger
  start_local_cosmos
  [[ -d $build_root/locales/tr_TR ]] ||
    { mkdir -p "$build_root/locales" && localedef -i tr_TR -f ISO-8859-9 "$build_root/locales/tr_TR"; }
  export TRIBUTARY_SPEC_KEY=$emulator_key TRIBUTARY_SPEC_HTTP=$cosmos_http TRIBUTARY_SPEC_HTTPS=$cosmos_https
  export TRIBUTARY_SPEC_JIT_CPATH="$build_root/$1-jit/?.so;;"
  # No spec may find a real account or identity.
  unset TRIBUTARY_CONNECTION_STRING ${!AZURE_@} ${!IDENTITY_@} IMDS_ENDPOINT
}
