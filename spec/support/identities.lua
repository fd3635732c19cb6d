-- Each credential, pointed at the gateway's token servers on loopback.
local certificates = require("spec.support.certificates")
local shell = require("spec.support.shell")

local identities = { SECRET = "s3cr3t +&=é%value", HEADER = "h3ad3r-s3cr3t" }

-- A stand-in `az`, which logs its arguments and gets its token from the gateway.
function identities.az(gateway)
  local folder = shell.folder()
  shell.write(
    folder .. "/az",
    ([[#!/usr/bin/env lua5.4
    io.open(arg[0] .. ".log", "a"):write(table.concat(arg, "\n"), "\n"):close()
    local body = {}
    require("socket.http").request({
      url = "%s/metadata/identity/oauth2/token?api-version=2018-02-01&resource=" .. arg[6]:gsub("/%%.default$", ""),
      headers = { Metadata = "true" },
      sink = require("ltn12").sink.table(body),
    })
    local answer = require("dkjson").decode(table.concat(body))
    io.stderr:write("WARNING: a newer version is available\n", answer.error and "ERROR: " .. answer.error_description or "")
    print(require("dkjson").encode({ accessToken = answer.access_token, expires_on = tonumber(answer.expires_on) }))
  ]]):format(gateway.http)
  )
  shell.check(shell.plain("chmod +x " .. folder .. "/az"))
  return folder .. "/az"
end

-- For each: the credential, its options, and the variables that say the same.
function identities.all(gateway)
  local token_file = shell.file("assertion-1\n")
  local certificate = shell.file(certificates.pem("key") .. certificates.pem("app"))
  gateway:configure({ assertion = "assertion-1", certificate = certificates.pem("app") })
  local function app(options, variables)
    options.tenant_id, options.client_id, options.authority_host =
      "tenant-1", "client-1", gateway.https
    return options,
      {
        "AZURE_TENANT_ID=tenant-1",
        "AZURE_CLIENT_ID=client-1",
        "AZURE_AUTHORITY_HOST=" .. gateway.https .. "/",
        variables,
      }
  end
  local endpoint, az = gateway.http .. "/msi/token", identities.az(gateway)
  return {
    ["a client secret"] = {
      "client_secret",
      app({ client_secret = identities.SECRET }, "AZURE_CLIENT_SECRET=" .. identities.SECRET),
    },
    ["a certificate"] = {
      "client_certificate",
      app({ certificate_path = certificate }, "AZURE_CLIENT_CERTIFICATE_PATH=" .. certificate),
    },
    ["workload identity"] = {
      "workload_identity",
      app({ token_file = token_file }, "AZURE_FEDERATED_TOKEN_FILE=" .. token_file),
    },
    ["App Service"] = {
      "managed_identity",
      { identity_endpoint = endpoint, identity_header = identities.HEADER },
      { "IDENTITY_ENDPOINT=" .. endpoint, "IDENTITY_HEADER=" .. identities.HEADER },
    },
    ["a VM"] = {
      "managed_identity",
      { metadata_host = gateway.http, client_id = "client-1" },
      {
        "AZURE_TOKEN_CREDENTIALS=managedIdentityCredential",
        "AZURE_POD_IDENTITY_AUTHORITY_HOST=" .. gateway.http,
      },
    },
    ["the Azure CLI"] = {
      "azure_cli",
      { command = az },
      { "AZURE_TOKEN_CREDENTIALS=dev", "PATH=" .. az:match("(.*)/") .. ":" .. os.getenv("PATH") },
    },
  }
end

identities.NAMES = {
  "a client secret",
  "a certificate",
  "workload identity",
  "App Service",
  "a VM",
  "the Azure CLI",
}

-- The start of a command that runs with those variables.
function identities.environment(variables)
  return shell.command("env", require("pl.utils").unpack(variables)) .. " "
end

-- Has a credential of @azure/identity sign in with those variables, and gives what it read.
function identities.official(gateway, name, variables)
  return shell.check(
    shell.plain(
      identities.environment(variables)
        .. shell.command(
          "NODE_EXTRA_CA_CERTS=" .. require("spec.support.fixtures").CA_FILE,
          "NO_PROXY=localhost,127.0.0.1",
          "node",
          "spec/support/sdk/sign_in.js",
          name,
          gateway.https
        )
    )
  )
end

return identities
