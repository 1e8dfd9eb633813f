//! What each family of tools keeps outside the project. This file is data; `caches` applies it.

use Mover::{Key, Var};

/// Tools that share manifests and caches. Paths are under the home, as Linux has them.
#[derive(Debug)]
pub(super) struct Ecosystem {
    pub name: &'static str,
    /// Programs that make it active when the command names one, without version suffixes.
    pub programs: &'static [&'static str],
    /// Files that make it active in a project. One `*` stands for any text.
    pub manifests: &'static [&'static str],
    /// Read-only.
    pub tools: &'static [&'static str],
    /// Read-only, with secrets blanked.
    pub config: &'static [&'static str],
    /// Like `config`, in each folder above the workspace.
    pub inherited: &'static [&'static str],
    /// Writable, and created where missing.
    pub caches: &'static [&'static str],
    /// Writable names that the tool makes itself, beside its caches. The last may be a pattern.
    pub scratch: &'static [&'static str],
    /// Text to add to a variable of the command's.
    pub options: &'static [(&'static str, &'static str)],
    /// What moves a path and all beneath it. The first that applies wins.
    pub moves: &'static [(&'static str, Mover)],
    /// Where other systems keep a path and all beneath it: Linux, macOS, Windows.
    pub native: &'static [[&'static str; 3]],
}

/// Something of the user's own that says where a path is instead.
#[derive(Debug)]
pub(super) enum Mover {
    /// A variable.
    Var(&'static str),
    /// A key in one of the ecosystem's `config` files.
    Key(&'static str, &'static str),
}

/// Stands for a place that has no default, and counts only where something moves it.
pub(super) const UNSET: char = '?';

const NONE: Ecosystem = Ecosystem {
    name: "",
    programs: &[],
    manifests: &[],
    tools: &[],
    config: &[],
    inherited: &[],
    caches: &[],
    scratch: &[],
    options: &[],
    moves: &[],
    native: &[],
};

#[rustfmt::skip]
pub(super) const ECOSYSTEMS: &[Ecosystem] = &[
    Ecosystem {
        name: "cargo",
        programs: &["rustc", "rustup", "rustdoc", "rustfmt", "rust-analyzer", "maturin"],
        manifests: &["Cargo.toml"],
        tools: &[".cargo/bin", ".cargo/.crates.toml", ".cargo/.crates2.json", ".rustup"],
        config: &[".cargo/config", ".cargo/config.toml"],
        inherited: &[".cargo/config", ".cargo/config.toml", "rust-toolchain", "rust-toolchain.toml"],
        caches: &[".cargo/registry", ".cargo/git", "?target", "?build"],
        scratch: &[".cargo/.package-cache*", ".cargo/.global-cache*"],
        moves: &[
            (".cargo", Var("CARGO_HOME")),
            (".rustup", Var("RUSTUP_HOME")),
            ("?target", Var("CARGO_TARGET_DIR")),
            ("?target", Key(".cargo/config.toml", "target-dir")),
            ("?build", Var("CARGO_BUILD_BUILD_DIR")),
            ("?build", Key(".cargo/config.toml", "build-dir")),
        ],
        ..NONE
    },
    Ecosystem {
        name: "go",
        programs: &["gofmt", "gopls", "golangci-lint"],
        manifests: &["go.mod", "go.work"],
        tools: &["go/bin"],
        config: &[".config/go/env"],
        caches: &[
            ".cache/go-build", "go/pkg/mod", "go/pkg/sumdb", ".config/go/telemetry", ".cache/gopls",
            ".cache/golangci-lint",
        ],
        moves: &[
            (".config/go/env", Var("GOENV")),
            (".cache/go-build", Var("GOCACHE")),
            (".cache/go-build", Key(".config/go/env", "GOCACHE")),
            ("go/pkg/mod", Var("GOMODCACHE")),
            ("go/pkg/mod", Key(".config/go/env", "GOMODCACHE")),
            ("go", Var("GOPATH")),
            ("go", Key(".config/go/env", "GOPATH")),
        ],
        native: &[
            [".cache/go-build", "Library/Caches/go-build", "AppData/Local/go-build"],
            [".cache/gopls", "Library/Caches/gopls", "AppData/Local/gopls"],
            [".cache/golangci-lint", "Library/Caches/golangci-lint", "AppData/Local/golangci-lint"],
            [".config/go", "Library/Application Support/go", "AppData/Roaming/go"],
        ],
        ..NONE
    },
    Ecosystem {
        name: "node",
        programs: &["npm", "npx", "pnpm", "pnpx", "yarn", "corepack", "bun", "bunx", "deno"],
        manifests: &["package.json", "deno.json", "deno.jsonc"],
        tools: &[".config/pnpm", ".bun/bin", ".deno"],
        config: &[
            ".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".config/pnpm/rc",
            ".config/pnpm/auth.ini", ".config/pnpm/config.yaml",
        ],
        inherited: &[".nvmrc", ".node-version"],
        caches: &[
            ".npm", ".pnpm-store", ".local/share/pnpm/store", ".local/state/pnpm", ".yarn/berry",
            ".bun/install/cache", ".cache/node", ".cache/node-gyp", ".cache/pnpm", ".cache/yarn",
            ".cache/deno", ".cache/ms-playwright", ".cache/electron", ".cache/biome", "?corepack",
        ],
        scratch: &[".local/share/pnpm/_tmp_*"],
        moves: &[
            (".npmrc", Var("npm_config_userconfig")),
            (".npmrc", Var("NPM_CONFIG_USERCONFIG")),
            (".npm", Var("npm_config_cache")),
            (".npm", Var("NPM_CONFIG_CACHE")),
            (".npm", Key(".npmrc", "cache")),
            (".local/share/pnpm/store", Var("pnpm_config_store_dir")),
            (".local/share/pnpm/store", Var("npm_config_store_dir")),
            (".local/share/pnpm/store", Key(".config/pnpm/config.yaml", "storeDir")),
            (".local/share/pnpm/store", Key(".config/pnpm/rc", "store-dir")),
            (".local/share/pnpm/store", Key(".npmrc", "store-dir")),
            (".local/share/pnpm", Var("PNPM_HOME")),
            (".cache/yarn", Var("YARN_CACHE_FOLDER")),
            (".cache/yarn", Key(".yarnrc", "cache-folder")),
            (".yarn/berry", Var("YARN_GLOBAL_FOLDER")),
            (".yarn/berry", Key(".yarnrc.yml", "globalFolder")),
            (".bun/install/cache", Var("BUN_INSTALL_CACHE_DIR")),
            (".bun", Var("BUN_INSTALL")),
            (".cache/deno", Var("DENO_DIR")),
            (".cache/ms-playwright", Var("PLAYWRIGHT_BROWSERS_PATH")),
            ("?corepack", Var("COREPACK_HOME")),
        ],
        native: &[
            [".npm", ".npm", "AppData/Local/npm-cache"],
            [".local/share/pnpm", "Library/pnpm", "AppData/Local/pnpm"],
            [".local/state/pnpm", ".local/state/pnpm", "AppData/Local/pnpm-state"],
            [".config/pnpm", "Library/Preferences/pnpm", "AppData/Local/pnpm/config"],
            [".cache/pnpm", "Library/Caches/pnpm", "AppData/Local/pnpm-cache"],
            [".cache/node", ".cache/node", "AppData/Local/node"],
            [".cache/node-gyp", "Library/Caches/node-gyp", "AppData/Local/node-gyp/Cache"],
            [".cache/yarn", "Library/Caches/Yarn", "AppData/Local/Yarn/Cache"],
            [".yarn/berry", ".yarn/berry", "AppData/Local/Yarn/Berry"],
            [".cache/deno", "Library/Caches/deno", "AppData/Local/deno"],
            [".cache/ms-playwright", "Library/Caches/ms-playwright", "AppData/Local/ms-playwright"],
            [".cache/electron", "Library/Caches/electron", "AppData/Local/electron/Cache"],
            [".cache/biome", "Library/Caches/dev.biomejs.biome", "AppData/Local/biomejs/biome/cache"],
        ],
        ..NONE
    },
    Ecosystem {
        name: "python",
        programs: &[
            "pip", "uv", "uvx", "poetry", "pipx", "pipenv", "virtualenv", "pytest", "tox", "pdm",
            "pip-compile", "pip-sync", "pylint",
        ],
        manifests: &["pyproject.toml", "requirements*.txt", "setup.py", "Pipfile"],
        tools: &[".config/pip", ".config/uv", ".local/share/uv/python", ".local/share/uv/tools"],
        config: &[
            ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml",
            ".config/pypoetry/config.toml",
        ],
        inherited: &[".python-version", "uv.toml"],
        caches: &[
            ".cache/pip", ".cache/uv", ".cache/pypoetry", ".cache/pipx", ".cache/virtualenv",
            ".local/share/virtualenv", ".cache/pip-tools", ".cache/pipenv", ".local/share/virtualenvs",
            ".cache/pdm", ".local/state/pdm", ".cache/black", ".cache/pylint",
        ],
        // `.lock` arrives by rename, which only a pattern allows in a folder that is not writable.
        scratch: &[".local/share/uv/tools/.tmp*", ".local/share/uv/tools/.lock*", ".local/share/uv/tools/.gitignore"],
        moves: &[
            (".config/pip/pip.conf", Var("PIP_CONFIG_FILE")),
            (".config/uv/uv.toml", Var("UV_CONFIG_FILE")),
            (".cache/pip", Var("PIP_CACHE_DIR")),
            (".cache/pip", Key(".config/pip/pip.conf", "cache-dir")),
            (".cache/pip", Key(".pip/pip.conf", "cache-dir")),
            (".cache/uv", Var("UV_CACHE_DIR")),
            (".cache/uv", Key(".config/uv/uv.toml", "cache-dir")),
            (".cache/pypoetry", Var("POETRY_CACHE_DIR")),
            (".cache/pypoetry", Key(".config/pypoetry/config.toml", "cache-dir")),
            (".cache/pip-tools", Var("PIP_TOOLS_CACHE_DIR")),
            (".cache/pipenv", Var("PIPENV_CACHE_DIR")),
            (".cache/pdm", Var("PDM_CACHE_DIR")),
            (".cache/black", Var("BLACK_CACHE_DIR")),
            (".cache/pylint", Var("PYLINTHOME")),
            (".local/share/uv/python", Var("UV_PYTHON_INSTALL_DIR")),
            (".local/share/uv/tools", Var("UV_TOOL_DIR")),
        ],
        native: &[
            [".cache/pip", "Library/Caches/pip", "AppData/Local/pip/Cache"],
            [".cache/uv", ".cache/uv", "AppData/Local/uv/cache"],
            [".config/pip/pip.conf", ".config/pip/pip.conf", "AppData/Roaming/pip/pip.ini"],
            [".config/uv/uv.toml", ".config/uv/uv.toml", "AppData/Roaming/uv/uv.toml"],
            [".local/share/uv", ".local/share/uv", "AppData/Roaming/uv"],
            [".config/pypoetry", "Library/Application Support/pypoetry", "AppData/Roaming/pypoetry"],
            [".cache/pypoetry", "Library/Caches/pypoetry", "AppData/Local/pypoetry/Cache"],
            [".cache/pipx", "Library/Caches/pipx", "pipx/.cache"],
            [".local/share/virtualenv", "Library/Application Support/virtualenv", "AppData/Local/pypa/virtualenv"],
            [".cache/virtualenv", "Library/Caches/virtualenv", "AppData/Local/pypa/virtualenv/Cache"],
            [".cache/pip-tools", "Library/Caches/pip-tools", "AppData/Local/pip-tools/Cache"],
            [".cache/pipenv", "Library/Caches/pipenv", "AppData/Local/pipenv/pipenv/Cache"],
            [".local/share/virtualenvs", ".local/share/virtualenvs", ".virtualenvs"],
            [".cache/pdm", "Library/Caches/pdm", "AppData/Local/pdm/pdm/Cache"],
            [".local/state/pdm", "Library/Logs/pdm", "AppData/Local/pdm/pdm/Logs"],
            [".cache/black", "Library/Caches/black", "AppData/Local/black/black/Cache"],
            [".cache/pylint", "Library/Caches/pylint", "AppData/Local/pylint/pylint/Cache"],
        ],
        ..NONE
    },
    Ecosystem {
        name: "maven",
        programs: &["mvn", "mvnw"],
        manifests: &["pom.xml"],
        config: &[".m2/settings.xml", ".m2/toolchains.xml"],
        caches: &[".m2/repository", ".m2/wrapper"],
        moves: &[(".m2/repository", Key(".m2/settings.xml", "localRepository"))],
        ..NONE
    },
    Ecosystem {
        name: "gradle",
        programs: &["gradlew"],
        manifests: &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"],
        tools: &[".gradle/jdks", ".m2/repository"],
        config: &[".gradle/gradle.properties"],
        caches: &[
            ".gradle/caches", ".gradle/wrapper/dists", ".gradle/native",
            ".gradle/notifications", ".gradle/workers", ".gradle/.tmp",
        ],
        // The registry has the keys to the daemons outside, which would run a build unconfined.
        options: &[("GRADLE_OPTS", "-Dorg.gradle.daemon.registry.base=/tmp/gradle-daemon")],
        moves: &[(".gradle", Var("GRADLE_USER_HOME"))],
        ..NONE
    },
    Ecosystem {
        name: "dotnet",
        programs: &["nuget", "msbuild"],
        manifests: &["*.csproj", "*.fsproj", "*.sln", "*.slnx", "global.json"],
        tools: &[".dotnet/tools"],
        config: &[".nuget/NuGet/NuGet.Config", ".config/NuGet/NuGet.Config"],
        inherited: &["NuGet.Config", "nuget.config", "global.json"],
        caches: &[".nuget/packages", ".local/share/NuGet"],
        scratch: &[".dotnet/*[Ss]entinel"],
        moves: &[(".nuget/packages", Var("NUGET_PACKAGES"))],
        native: &[
            [".nuget/NuGet", ".nuget/NuGet", "AppData/Roaming/NuGet"],
            [".local/share/NuGet", ".local/share/NuGet", "AppData/Local/NuGet"],
        ],
        ..NONE
    },
    Ecosystem {
        name: "ruby",
        programs: &["gem", "bundle", "bundler", "rake", "rails"],
        manifests: &["Gemfile"],
        tools: &[".gem/ruby", ".local/share/gem/ruby", "?gems", "?bundle"],
        config: &[".gemrc", ".bundle/config"],
        inherited: &[".ruby-version"],
        caches: &[".bundle/cache"],
        moves: &[("?gems", Var("GEM_HOME")), ("?bundle", Var("BUNDLE_PATH"))],
        ..NONE
    },
    Ecosystem {
        name: "native",
        programs: &["make", "cmake", "meson", "ninja", "ccache", "sccache", "cc", "gcc", "g++", "clang"],
        manifests: &["CMakeLists.txt", "Makefile", "GNUmakefile", "meson.build"],
        config: &[".config/ccache/ccache.conf"],
        caches: &[".cache/ccache", ".cache/sccache"],
        moves: &[
            (".cache/ccache", Var("CCACHE_DIR")),
            (".cache/ccache", Key(".config/ccache/ccache.conf", "cache_dir")),
            (".cache/sccache", Var("SCCACHE_DIR")),
        ],
        native: &[
            [".config/ccache", "Library/Preferences/ccache", "AppData/Roaming/ccache"],
            [".cache/ccache", "Library/Caches/ccache", "AppData/Local/ccache"],
            [".cache/sccache", "Library/Caches/Mozilla.sccache", "AppData/Local/Mozilla/sccache"],
        ],
        ..NONE
    },
    Ecosystem {
        name: "bazel",
        programs: &["bazelisk"],
        manifests: &["MODULE.bazel", "WORKSPACE", "WORKSPACE.bazel"],
        caches: &[".cache/bazel", ".cache/bazelisk"],
        moves: &[(".cache/bazelisk", Var("BAZELISK_HOME"))],
        native: &[
            [".cache/bazel", "Library/Caches/bazel", ".cache/bazel"],
            [".cache/bazelisk", "Library/Caches/bazelisk", "AppData/Local/bazelisk"],
        ],
        ..NONE
    },
    Ecosystem {
        name: "conan",
        manifests: &["conanfile.*"],
        tools: &[".conan2/profiles", ".conan2/settings.yml", ".conan2/extensions"],
        config: &[".conan2/global.conf", ".conan2/remotes.json"],
        caches: &[".conan2/p"],
        moves: &[(".conan2", Var("CONAN_HOME"))],
        ..NONE
    },
    Ecosystem { name: "gh", caches: &[".cache/gh"], ..NONE },
    Ecosystem {
        name: "pre-commit",
        manifests: &[".pre-commit-config.yaml"],
        caches: &[".cache/pre-commit"],
        moves: &[(".cache/pre-commit", Var("PRE_COMMIT_HOME"))],
        ..NONE
    },
];
