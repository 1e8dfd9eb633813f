use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::policy::tests::seeded;

const SECRET: &str = "hunter2";

#[test]
fn secrets_go_and_the_choice_of_registry_stays() {
    let files = [
        (".npmrc", "registry=https://r.test/\n//r.test/:_authToken=hunter2\n_auth = hunter2\n"),
        (".npmrc", "//r.test/:_password=\"hunter2\"\r\n@token:registry=https://r.test/\r\n"),
        (".npmrc", "; //old.test/:_authToken=hunter2\nregistry=https://me:hunter2@r.test/"),
        (".yarnrc", "registry \"https://r.test/\"\n\"//r.test/:_authToken\" \"hunter2\"\n"),
        (".yarnrc", "registry \"https://r.test/\"\n_authToken hunter2\n"),
        (
            ".yarnrc.yml",
            "npmAuthIdent: me:hunter2\nnpmAuthToken: >-\n  hunter2\nx: https://r.test/",
        ),
        ("pip.conf", "[global]\nextra-index-url =\n  https://hunter2@r.test/simple\n"),
        ("pip.conf", "index-url = https://me:a/hunter2@r.test/simple\n"),
        ("pip.conf", "index-url = https://me:a@hunter2@r.test/?api_key=hunter2&a=b\n"),
        ("config.toml", "[registry]\ntoken = \"\"\"\nhunter2\n\"\"\"\nindex = \"https://r.test/\""),
        ("config.toml", "[env]\nGH_TOKEN = { value = \"hunter2\" }\nURL = 'https://r.test/'\n"),
        (".gitconfig", "[http \"https://r.test/\"] extraHeader = AUTHORIZATION: \\\n hunter2\n"),
        (".gitconfig", "[url \"https://x-access-token:hunter2@r.test/\"]\ninsteadOf = gh:\n"),
        (".gitconfig", "[http \"https://r.test/\"]\n\textraHeader = hunter2\n"),
        (".gitconfig", "[sendemail]\nsmtpPass = hunter2\nsmtpServer = r.test/\n"),
        ("config", "---\nBUNDLE_R__TEST: \"me:hunter2\"\nBUNDLE_MIRROR__ALL: https://r.test/\n"),
        ("config", "BUNDLE_HTTPS://R__TEST/ME/: \"me:hunter2\"\nBUNDLE_MIRROR__HTTP://A/: r.test/"),
        ("env", "GOPROXY=https://a.test,https://me:hunter2@r.test/,direct\n"),
        ("env", "GOPROXY=https://me:hunter2@a.test:8443|https://me:hunter2@r.test/\n"),
        ("pip.conf", "index-url = https://me:/hunter2@r.test/simple\n"),
        ("pip.conf", "proxy = me:hunter2@r.test/\n"),
        ("config.toml", "[http]\nproxy = \"me:hunter2@r.test/\"\n"),
        (".bunfig.toml", "registry = { token = \"hunter2\", url = \"https://r.test/\" }\n"),
        (".bunfig.toml", "a = { url = 'r.test/', password = 'hunter2', token = 'hunter2' }\r\n"),
        (".bunfig.toml", "a = { password = 'b', token = \"\\\",hunter2\" }\nurl = 'r.test/'"),
        ("uv.toml", "index-url = \"https://r.test/\" # token: hunter2\n"),
        ("gradle.properties", "mavenPassword=hunter2\nsigning.key hunter2\nurl=https://r.test/"),
        ("gradle.properties", "signingKey=-----BEGIN\\n\\\nhunter2\nurl=https://r.test/"),
        ("gradle.properties", "systemProp.sonar.login=hunter2\nstorepass=hunter2\nurl=r.test/"),
        ("settings.xml", "<s><password><![CDATA[\nhunter2]]></password><url>r.test/</url></s>"),
        ("settings.xml", "<s><httpHeaders><value>hunter2</value></httpHeaders>r.test/</s>"),
        ("settings.xml", "<s><!-- it's your <token>hunter2 --><url>r.test/</url></s>"),
        ("NuGet.Config", "<a><add key='ClearTextPassword' value='a>hunter2'/>r.test/</a>"),
        ("NuGet.Config", "<a><add value='hunter2' key=\"ClearTextPassword\"/>r.test/</a>"),
    ];
    for (name, content) in files {
        let blanked = String::from_utf8(blank(Path::new(name), content.as_bytes())).unwrap();
        assert!(!blanked.contains(SECRET) && blanked.contains("r.test/"), "{name}: {blanked}");

        let wide = |text: &str| -> Vec<u8> {
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
        };
        assert_eq!(blank(Path::new(name), &wide(content)), wide(&blanked), "{name} as UTF-16");
    }
}

#[test]
fn a_file_without_secrets_is_served_as_it_is() {
    let content = "[user]\nname = Pat Key\nemail = pat@example.com\nsigningKey = ABCD\n\
        [credential \"https://r.test:8443\"]\nhelper = store\n[url \"ssh://git@r.test/\"]\n\
        always-auth=true\ncredential-provider = \"cargo:token\"\nr=http://[::1]/@scope/a\n\
        GOPROXY=https://a.test:8443,https://r.test/@v\n# proxy admin@r.test\nproxy = r.test:3128\n";
    assert_eq!(String::from_utf8_lossy(&blank(Path::new("config"), content.as_bytes())), content);
}

#[test]
fn a_blanked_property_stays_defined() {
    assert_eq!(blank(Path::new("gradle.properties"), b"repoPassword=abc\n"), b"repoPassword=   \n");
}

#[test]
fn credentials_are_known_by_whole_words() {
    let secret = "GH_TOKEN AWS_SECRET_ACCESS_KEY OPENAI_API_KEY PGPASSWORD MYSQL_PWD DB_PASS \
        npm_config__authToken GITHUB_PAT STRIPE_KEY API_KEY_2 token";
    let plain = "TOKENIZERS_PARALLELISM PWD OLDPWD PATH MAX_TOKENS KEYMAP XAUTHORITY \
        GIT_AUTHOR_NAME GIT_ASKPASS GIT_CONFIG_KEY_0 VAULT_TOKEN_FILE PASS_RATE SSH_AUTH_SOCK _";
    secret.split(' ').for_each(|name| assert!(names_secret(name.as_bytes()), "{name}"));
    plain.split(' ').for_each(|name| assert!(!names_secret(name.as_bytes()), "{name}"));
}

/// Text made of `pieces`, which finds more than random bytes do.
fn soup(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 0..most).prop_map(|pieces| pieces.concat())
}

#[rustfmt::skip]
const CONFIG_PIECES: &[&str] = &[
    "token", "password", "key", "value", "a", "=", ":", "://", "@", "/", "?", "&", "<", ">", "</",
    "/>", "\"", "'", "\"\"\"", "[", "]", " ", "\t", "\n", "\r", "\\", "BUNDLE_", "__", "_", "é", "\0",
    "proxy", ",", "1", "{", "}", " #",
];

#[rustfmt::skip]
const GIT_PIECES: &[&str] = &[
    "[core]", "\n[core]", "\n[", "\n[a \"", "\"]", "[a.B]", "[a.b.c]", "[A \"b\"]", "[a.b \"\\c\\\"]\"]", "[", "]", "\nk = ", "\nk = ",
    "\nK-2=", "\nk", "k", "v", "=", " ", "\t", "\n", "\r\n", "\r", "\\\n", "\\\r\n", "\\", "\\\\",
    "\\b", "\\n", "\\\"", "\"", "\"", "\"\"", "#", ";", ".", "é", "\u{feff}",
];

/// What git itself reads in `content`, in the form of `git config --list -z`.
fn read_by_git(content: &str) -> Option<Vec<u8>> {
    let mut git = Command::new("git");
    git.args(["config", "--file", "-", "--list", "-z"]).current_dir(std::env::temp_dir());
    let git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut git = git.spawn().unwrap();
    git.stdin.take().unwrap().write_all(content.as_bytes()).unwrap();
    let output = git.wait_with_output().unwrap();
    output.status.success().then_some(output.stdout)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn blanking_keeps_the_length_and_the_lines(
        name in select(&["a", "a.xml", "a.properties"]),
        content in soup(CONFIG_PIECES, 30),
        mark in select(vec![&b""[..], b"\xff\xfe", b"\xfe\xff"]),
    ) {
        let content = [mark, content.as_bytes()].concat();
        let blanked = blank(Path::new(name), &content);
        prop_assert_eq!(blanked.len(), content.len());
        let ends = |text: &[u8]| text.iter().map(|byte| *byte == b'\n').collect::<Vec<_>>();
        prop_assert!(!mark.is_empty() || ends(&blanked) == ends(&content));
    }

    #[test]
    fn a_secret_goes_whatever_surrounds_it(
        before in soup(CONFIG_PIECES, 12),
        line in select(&["//r/:_authToken=hunter2", " password : 'hunter2'", "u=http://a:hunter2@r"]),
        after in soup(CONFIG_PIECES, 12),
    ) {
        let content = format!("a\n{before}\n{line}\n{after}");
        let blanked = blank(Path::new("rc"), content.as_bytes());
        prop_assert!(!String::from_utf8_lossy(&blanked).contains(SECRET));
    }

    #[test]
    fn a_config_is_read_as_git_reads_it(content in soup(GIT_PIECES, 10)) {
        let content = format!("[s]\nk = {content}");
        let ours = GitConfig::parse(content.as_bytes()).ok().map(|config| {
            let listed = config.0.iter().flat_map(|set| {
                let value = set.value.iter().flat_map(|value| [b"\n", &value[..]].concat());
                set.name().into_iter().chain(value).chain([0])
            });
            listed.collect::<Vec<u8>>().escape_ascii().to_string()
        });
        let gits = read_by_git(&content).map(|listed| listed.escape_ascii().to_string());
 prop_assert_eq!(ours, gits);
    }
}
