//! The projects that workloads run in. Each is built once, and again when its recipe changes.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::host::Host;

/// The recipe of a project. Each also gets a `.env`, for the sandboxes to deny.
#[derive(Clone, Copy, Debug)]
pub struct Fixture {
    name: &'static str,
    /// How many text files to generate under `src`.
    files: usize,
    /// Their mean size in bytes.
    size: usize,
    script: &'static str,
}

const fn scripted(name: &'static str, script: &'static str) -> Fixture {
    Fixture { name, files: 0, size: 0, script }
}

/// Stubs that some peers plant are ignored, and the pause lets git trust its index.
const REPOSITORY: &str = "
    echo '/.*' > .gitignore
    git init -q && git add . && git -c gc.auto=0 -c user.name=b -c user.email=b@b commit -qm all
    echo changed >> src/d0/d0/f0.txt && touch src/new.txt
    sleep 1 && git status > /dev/null";

pub const SMALL: Fixture = Fixture { name: "10k", files: 10_000, size: 8_000, script: REPOSITORY };
pub const LARGE: Fixture = Fixture { name: "100k", files: 100_000, size: 4_000, ..SMALL };
pub const HUGE: Fixture = Fixture { name: "300k", files: 300_000, size: 0, script: "" };
pub const EMPTY: Fixture = scripted("empty", "");
pub const ARCHIVE: Fixture =
    Fixture { name: "archive", script: "tar cf src.tar src && rm -r src", ..SMALL };
pub const GIBIBYTE: Fixture = scripted("gibibyte", "head -c 1G /dev/urandom > big");
pub const CRATE: Fixture = scripted("crate", r#"cp -r "$DOWNLOADS"/crates/. ."#);
pub const WHEELS: Fixture = scripted("wheels", r#"cp "$DOWNLOADS"/wheels/*.whl ."#);
pub const PACKAGES: Fixture = scripted(
    "packages",
    r#"cp -r "$DOWNLOADS"/packages/. . && cp -rf cache/. ~/.npm && rm -r cache"#,
);

pub const C_PROJECT: Fixture = scripted(
    "c",
    r#"
    for i in $(seq 60); do
        printf '#include <%s.h>\n' stdio stdlib string math pthread > unit$i.c
        seq 20 | sed "s/.*/int f${i}_&(char *s) { return printf(\"%d\", atoi(s) * &); }/" >> unit$i.c
    done
    echo 'int main(void) { return 0; }' > main.c
    printf '%s\n\t%s\n' '$(OUT)/app: $(patsubst %.c,$(OUT)/%.o,$(wildcard *.c))' 'cc -o $@ $^' \
        '$(OUT)/%.o: %.c' 'cc -O2 -c -o $@ $<' > Makefile"#,
);

pub const FLAT: Fixture = scripted("flat", "mkdir src && cd src && seq 100000 | xargs touch");

pub const DEEP: Fixture = scripted(
    "deep",
    "for top in $(seq 10); do
        (mkdir -p src/$top && cd src/$top
         for _ in $(seq 200); do mkdir d && cd d && seq 5 | xargs touch; done)
    done",
);

/// As pnpm lays packages out: hard links into a store, reached through symbolic links.
pub const LINKED: Fixture = Fixture {
    name: "linked",
    script: "
        mv src store && mkdir node_modules && cp -al store node_modules/.pnpm
        cd node_modules && for dir in .pnpm/*/*; do ln -s $dir $(echo $dir | tr ./ _-); done",
    ..SMALL
};

/// This repository, with a small test suite that needs no build.
pub const SELF: Fixture = scripted(
    "self",
    r#"
    for part in src platform tests bench scripts Cargo.toml Cargo.lock; do cp -r "$REPO/$part" .; done
    printf '%s\n' '/.*' __pycache__ > .gitignore
    cat > tests/test_sources.py <<END
import pathlib, unittest
class Sources(unittest.TestCase):
    def test_none_is_empty(self):
        for path in pathlib.Path("src").rglob("*.rs"):
            self.assertTrue(path.read_text())
END
    git init -q && git add . && git -c user.name=b -c user.email=b@b commit -qm all"#,
);

impl Fixture {
    /// The project's folder.
    pub fn build(&self, host: &Host) -> Result<PathBuf> {
        let dir = host.home.join(self.name);
        let (stamp, recipe) =
            (host.work.join(self.name).with_extension("made"), format!("{self:?}"));
        if dir.exists() && fs::read_to_string(&stamp).is_ok_and(|made| made == recipe) {
            return Ok(dir);
        }
        eprintln!("building the fixture {}", self.name);
        fs::write(&stamp, "")?;
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        fs::create_dir(&dir)?;
        fs::write(dir.join(".env"), "TOKEN=secret\n")?;
        self.generate(&dir.join("src"))?;
        host.sh(&dir, &format!("{}\nsync -f .", self.script))?;
        fs::write(stamp, recipe)?;
        Ok(dir)
    }

    /// Twenty files a folder, most of them small; one in a hundred has the word `needle`.
    fn generate(&self, src: &Path) -> Result<()> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = String::new();
        while text.len() < 8 * self.size {
            text.extend((0..random.usize(2..10)).map(|_| random.lowercase()));
            text.push(if random.u8(..8) == 0 { '\n' } else { ' ' });
        }
        for i in 0..self.files {
            let dir = src.join(format!("d{}/d{}", i / 500, i / 20 % 25));
            if i % 20 == 0 {
                fs::create_dir_all(&dir)?;
            }
            let size = (random.f64().powi(3) * 4.0 * self.size as f64) as usize;
            let start = random.usize(..=4 * self.size);
            let needle = if i % 100 == 0 && self.size > 0 { "needle\n" } else { "" };
            fs::write(dir.join(format!("f{i}.txt")), [needle, &text[start..][..size]].concat())?;
        }
        Ok(())
    }
}
