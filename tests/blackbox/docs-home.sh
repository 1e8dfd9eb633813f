#!/bin/bash
# Makes the home that the examples of one page talk about. It starts in the project, ~/app.
set -euo pipefail
page=$1

mkdir -p src ~/notes ~/common-lib ~/.ssh
touch src/lib.rs ~/.ssh/known_hosts ~/.npmrc
echo 'ship it' >~/notes/todo.txt
echo 'TOKEN=hush' >.env
echo '{ "name": "app", "scripts": { "test": "node test.js" } }' >package.json
printf '[package]\nname = "app"\nedition = "2024"\n[lib]\ntest = false\ndoctest = false\n' >Cargo.toml
git init --quiet
git init --quiet --bare .git/origin
git remote add origin .git/origin

case $page in
administration.md)
    # The page's own example file.
    sed -n '/^{$/,/^}$/p' "$(dirname "$0")/../../docs/$page" >managed-settings.json
    ;;
README.md | agents.md)
    cat >.mcp.json <<END
{ "mcpServers": {
    "notes": { "command": "npx", "args": ["notes-server", "$HOME/notes"], "env": { "NOTES_TOKEN": "hush" } },
    "github": { "type": "http", "url": "https://example.com/mcp" }
} }
END
    ;;
audit-log.md | troubleshooting.md)
    vfsbox config deny '**/.env'
    mkdir -p lib ~/src/shared ~/.config/app
    touch ~/src/shared/a.js
    ln -s ~/src/shared/a.js lib/a.js
    cat >test.js <<'END'
const fs = require("fs");
const attempt = (work) => { try { work(); } catch { process.exitCode = 1; } };
for (let i = 0; i < 3; i++) attempt(() => fs.readFileSync(".env"));
attempt(() => fs.writeFileSync(`${process.env.HOME}/.config/app/state.db`, ""));
attempt(() => fs.readFileSync("lib/a.js"));
END
    printf '#!/bin/sh\nexec 2>/dev/null\ntrue <.env || true >~/.config/app/state.db\n' >app
    chmod +x app
    vfsbox run npm test || true
    ;;
esac
