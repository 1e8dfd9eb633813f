//! Real tools with no configuration, from an empty home and again with their caches moved.

use std::path::Path;

use crate::harness::Scratch;

/// Runs `script` after `fixture` for two users. The second has each variable of `caches` set;
/// for both, the cache must fill and nothing may be refused that vfsbox finds worth a word.
#[track_caller]
fn works(caches: &[(&str, &str)], fixture: &str, script: &str, expected: &str) {
    let fetched = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/servers");
    assert!(fetched.join("pnpm").exists(), "run scripts/setup");
    let path =
        format!("{0}/pnpm/bin:{0}/uv/bin:{1}", fetched.display(), std::env::var("PATH").unwrap());
    for moved in [false, true] {
        let mut user = Scratch::new().with_toolchains().env("PATH", &path);
        let mut filled = Vec::new();
        for (variable, default) in caches {
            filled.push(if moved { user.root.join(variable) } else { user.path(default) });
            if moved {
                user = user.env(variable, &filled[filled.len() - 1]);
            }
        }
        user.outside(fixture).ok();
        user.outside("find ~ -mindepth 1 -maxdepth 1 ! -name project -exec rm -rf {} +").ok();
        let ran = user.inside(&[], script).prints(expected);
        assert!(!ran.stderr.contains("vfsbox:"), "{ran}");
        for cache in filled {
            let files = user.outside(&format!("find {} -type f", cache.display())).ok();
            assert_ne!(files.stdout, "", "{} is empty", cache.display());
        }
        // Go's module cache is read-only, even to the folder's removal.
        user.outside("chmod -R u+w ~/..").ok();
    }
}

#[test]
fn cargo_builds_with_a_dependency() {
    let fixture = r#"cargo init -q --vcs none --name app; cargo new -q --lib ../dep; cd ../dep
        git add .; git -c user.name=a -c user.email=a@a commit -qm a; git clone -q --bare . ../project/dep.git
        cd ../project; echo "dep = { git = 'file://$PWD/dep.git' }" >> Cargo.toml
        echo 'fn main() { println!("{}", dep::add(1, 2)) }' > src/main.rs"#;
    works(&[("CARGO_HOME", "~/.cargo")], fixture, "cargo run -q", "3\n");
}

const NODE_PACKAGE: &str = r#"mkdir package; echo '{"name": "app"}' > package.json
    echo '{"name": "hi", "version": "1.0.0", "bin": "hi.js"}' > package/package.json
    printf '#!/usr/bin/env node\nconsole.log("hi")' > package/hi.js; tar czf hi.tgz package; rm -r package
    printf 'offline=true\naudit=false\nupdate-notifier=false\n' > .npmrc"#;

#[test]
fn npm_and_npx_install_and_run_a_package() {
    let script = "npx -y --package ./hi.tgz hi; npm install -s ./hi.tgz; npm ci -s; npx hi";
    works(&[("npm_config_cache", "~/.npm")], NODE_PACKAGE, script, "hi\nhi\n");
}

#[test]
fn pnpm_links_from_its_store() {
    let script =
        "pnpm add --offline ./hi.tgz >&2; pnpm exec hi; stat -Lc %h node_modules/hi/package.json";
    works(&[("PNPM_HOME", "~/.local/share/pnpm")], NODE_PACKAGE, script, "hi\n2\n");
}

const WHEEL: &str = r#"mkdir -p wheels hi-1.dist-info; echo 'def main(): print("hi")' > hi.py; cd hi-1.dist-info
    printf 'Metadata-Version: 2.1\nName: hi\nVersion: 1\n' > METADATA; touch RECORD
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > WHEEL
    printf '[console_scripts]\nhi = hi:main\n' > entry_points.txt; cd ..
    /usr/bin/python3 -m zipfile -c wheels/hi-1-py3-none-any.whl hi.py hi-1.dist-info; rm -r hi*"#;

#[test]
fn pip_installs_into_a_venv() {
    let script = "/usr/bin/python3 -m venv .venv; .venv/bin/pip install -q --no-index -f wheels hi
        .venv/bin/hi; touch \"$(.venv/bin/pip cache dir)/used\"";
    works(&[("PIP_CACHE_DIR", "~/.cache/pip")], WHEEL, script, "hi\n");
}

#[test]
fn uv_links_from_its_cache_and_uvx_runs_a_tool() {
    let script = "export UV_OFFLINE=1 UV_FIND_LINKS=wheels UV_PYTHON=/usr/bin/python3
        uv venv -q; uv pip install -q -p .venv hi; stat -c %h .venv/lib/*/site-packages/hi.py; uvx -q hi";
    works(&[("UV_CACHE_DIR", "~/.cache/uv")], WHEEL, script, "2\nhi\n");
}

#[test]
fn go_builds_with_a_module() {
    let fixture = r#"at=proxy/a.test/hi/@v; module=a.test/hi@v1.0.0; mkdir -p $at $module
        echo 'module a.test/hi' | tee $module/go.mod > $at/v1.0.0.mod; echo '{"Version": "v1.0.0"}' > $at/v1.0.0.info
        echo 'package hi; const Word = "hi"' > $module/hi.go
        python3 -c "import sys, zipfile; z = zipfile.ZipFile(sys.argv[1], 'w'); [*map(z.write, sys.argv[2:])]; z.close()" $at/v1.0.0.zip $module/*
        rm -r a.test; printf 'module app\nrequire a.test/hi v1.0.0\n' > go.mod
        echo 'package main; import "a.test/hi"; func main() { println(hi.Word) }' > main.go"#;
    let script = "GOPROXY=file://$PWD/proxy GOSUMDB=off go build -mod=mod; ./app 2>&1";
    works(&[("GOCACHE", "~/.cache/go-build"), ("GOPATH", "~/go")], fixture, script, "hi\n");
}

#[test]
fn make_builds_a_program() {
    let fixture =
        r#"echo 'int puts(const char *); int main() { puts("hi"); }' > hi.c; echo hi: > Makefile"#;
    works(&[], fixture, "make -s; ./hi", "hi\n");
}

#[test]
fn maven_fetches_into_its_repository() {
    // Java takes the home from the account database, so the scratch one has to be named.
    let fixture = r#"id='<groupId>a</groupId><artifactId>b</artifactId><version>1</version>'
        start='<project><modelVersion>4.0.0</modelVersion>'; mkdir -p repo/a/b/1
        echo "$start$id<packaging>pom</packaging></project>" > repo/a/b/1/b-1.pom
        echo "$start<parent>$id<relativePath/></parent><artifactId>app</artifactId><repositories><repository>
            <id>central</id><url>file://$PWD/repo</url></repository></repositories></project>" > pom.xml"#;
    let script = "MAVEN_OPTS=-Duser.home=$HOME mvn -B -q validate >&2; ls ~/.m2/repository/a/b/1/*.pom | wc -l";
    works(&[], fixture, script, "1\n");
}
