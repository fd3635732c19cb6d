-- A certificate's file, in the forms that people have it in.
local certificates = require("spec.support.certificates")
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local identities = require("spec.support.identities")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local openssl, pem = certificates.openssl, certificates.pem
local BOM, PASSWORD = "\239\187\191", " pä55 w0rd"
local EXPORT = "pkcs12 -export -inkey key.pem -in app.pem -certfile issuer.pem "
local LOCKED = "-passout " .. shell.quote("pass:" .. PASSWORD)

describe("a client certificate", function()
  local gateway = fixtures.gateway()
  local way, key, app, issuer

  before_each(function()
    way, key, app, issuer =
      identities.all(gateway)["a certificate"], pem("key"), pem("app"), pem("issuer")
  end)

  local function credential(contents, changes)
    local options = fixtures.merge({ certificate_path = shell.file(contents) }, changes)
    return tributary.credentials.client_certificate(
      fixtures.merge(fixtures.merge({}, way[2]), options)
    )
  end

  local function sign_in(contents, changes)
    return assert(credential(contents, changes))("https://localhost/.default")
  end

  it("is read from PEM however that was saved", function()
    for name, contents in pairs({
      ["key first"] = key .. app,
      ["certificate first"] = app .. key,
      ["issuer first"] = issuer .. app .. key,
      ["PKCS#1"] = app .. openssl("rsa -in key.pem -traditional"),
      ["two files from Windows"] = (BOM .. app .. BOM .. key):gsub("\n", "\r\n"),
      ["UTF-16"] = "\255\254" .. (app .. key):gsub("\n", "\r\n"):gsub(".", "%0\0"),
      ["no last line breaks"] = app:sub(1, -2) .. key:sub(1, -2),
      ["indented, with notes"] = "Bag Attributes\n  "
        .. (app .. "a note\n" .. key):gsub("\n", "\n  "),
    }) do
      assert.is_string(sign_in(contents), name)
    end
  end)

  it("is read from PKCS#12, also in base64", function()
    local archive = openssl(EXPORT .. "-passout pass:")
    assert(sign_in(archive))
    assert(sign_in(require("mime").b64(archive):gsub(("."):rep(64), "%0\r\n") .. "\n"))
  end)

  it("is opened with its password, and says when that is missing or wrong", function()
    for _, contents in ipairs({
      app .. openssl("pkcs8 -topk8 -in key.pem " .. LOCKED),
      (app .. openssl("rsa -in key.pem -traditional -aes256 " .. LOCKED)):gsub("\n", "\r\n"),
      openssl(EXPORT .. LOCKED),
      openssl(EXPORT .. "-keypbe PBE-SHA1-3DES -certpbe PBE-SHA1-3DES -macalg sha1 " .. LOCKED),
    }) do
      assert(sign_in(contents, { certificate_password = PASSWORD }))
      expect.failure("configuration", "needs a password", credential(contents))
      local wrong = { certificate_password = "wr0ng-guess" }
      local failure =
        expect.failure("configuration", "password is wrong", credential(contents, wrong))
      assert.not_matches("wr0ng", failure.message)
    end
  end)

  it("comes with its chain on request, its own certificate first", function()
    gateway:configure({ chain = "app issuer" })
    for _, contents in ipairs({ issuer .. app .. key, openssl(EXPORT .. "-passout pass:") }) do
      assert(sign_in(contents, { send_certificate_chain = true }))
      expect.failure("unauthorized", "the chain is", sign_in(contents))
    end
  end)

  it("names what is wrong with its file", function()
    for _, case in ipairs({
      { "it is empty", "" },
      { "no private key", app },
      { "no private key", app .. key:sub(1, 500) },
      { "no private key", openssl("pkcs12 -export -nokeys -in app.pem -passout pass:") },
      { "no certificate that matches", key },
      { "no certificate that matches", key .. issuer },
      { "not RSA", app .. openssl("genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256") },
      { "not PEM or PKCS#12", openssl("x509 -in app.pem -outform DER") },
      { "not PEM or PKCS#12", openssl(EXPORT .. "-passout pass:"):sub(1, 900) },
      { "RC2", openssl(EXPORT .. "-legacy -passout pass:") },
    }) do
      expect.failure("configuration", case[1], credential(case[2]))
    end
    for cause, path in pairs({
      ["/no/file: No such file"] = "/no/file",
      ["directory"] = shell.folder(),
      ["holds its contents"] = key .. app,
    }) do
      local failure =
        expect.failure("configuration", cause, credential("", { certificate_path = path }))
      assert.not_matches("PRIVATE", failure.message)
    end
  end)

  it("is refused if the application does not have it, and its assertion is not shown", function()
    local failure =
      expect.failure("unauthorized", "AADSTS700027", sign_in(issuer .. pem("issuer-key")))
    assert.not_matches("eyJ", failure.message)
  end)

  it("follows a file that is replaced, and outlives one that cannot be read any more", function()
    local provider, path =
      assert(tributary.credentials.client_certificate(way[2])), way[2].certificate_path
    shell.write(path, issuer .. pem("issuer-key"))
    gateway:configure({ certificate = issuer })
    assert(provider("https://localhost/.default"))
    assert(os.remove(path))
    assert(provider("https://localhost/.default"))
  end)

  it("takes its password and chain from the variables, as the official SDK does #once", function()
    fixtures.container(gateway)
    gateway:configure({ chain = "app issuer" })
    shell.write(
      way[2].certificate_path,
      app .. issuer .. openssl("pkcs8 -topk8 -in key.pem " .. LOCKED)
    )
    table.insert(way[3], "AZURE_CLIENT_CERTIFICATE_PASSWORD=" .. PASSWORD)
    table.insert(way[3], "AZURE_CLIENT_SEND_CERTIFICATE_CHAIN=True")
    assert.equal("items\n", identities.official(gateway, "EnvironmentCredential", way[3]))
    table.insert(way[3], "AZURE_TOKEN_CREDENTIALS=EnvironmentCredential")
    local script = 'assert(assert(require("tributary").cosmos_client(...)):read_account())'
    shell.check(identities.environment(way[3]) .. shell.script(script, gateway.https))
  end)
end)
