-- An application's key and certificate, and their issuer's, made once for each run.
local shell = require("spec.support.shell")

local certificates = {}

local folder

-- Runs `openssl` beside key.pem, app.pem, issuer-key.pem and issuer.pem, and gives what it wrote.
function certificates.openssl(words)
  if not folder then
    folder = shell.folder()
    local new = "req -x509 -newkey rsa:2048 -nodes -days 2 "
    shell.write(
      folder .. "/issuer.pem",
      certificates.openssl(new .. "-subj /CN=issuer -keyout issuer-key.pem")
    )
    shell.write(
      folder .. "/app.pem",
      certificates.openssl(
        new .. "-subj /CN=app -keyout key.pem -CA issuer.pem -CAkey issuer-key.pem"
      )
    )
  end
  shell.check(shell.plain(("cd %s && openssl %s -out made"):format(shell.quote(folder), words)))
  return shell.read(folder .. "/made")
end

-- One of those four, by its name without ".pem".
function certificates.pem(name)
  if not folder then
    certificates.openssl("x509 -in app.pem")
  end
  return shell.read(("%s/%s.pem"):format(folder, name))
end

return certificates
