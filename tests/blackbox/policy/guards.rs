//! The checks of git's own files, under the rules that resolving gives.

use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;
use vfsbox::internal::Request;
use vfsbox::internal::check_git_file;
use vfsbox::internal::{Level, Policy};

use super::properties::seeded;
use crate::harness::Scratch;

const OLD: &str = "[core]\n\tbare = false\n\tpager = less\n[alias]\n\tst = status\n";

fn check(policy: &Policy, path: &Path, old: &str, new: &str) -> Result<(), String> {
    let Level::Guarded(kind) = policy.verdict_at(path).level else {
        panic!("{path:?} is not guarded")
    };
    check_git_file(policy, kind, path, old.as_bytes(), new.as_bytes())
}

#[test]
fn only_inert_keys_of_a_config_may_change() {
    let user = Scratch::new();
    let policy = user.resolve(Request::default()).policy;
    let add = |file, text: &str| check(&policy, &user.path(file), OLD, &format!("{OLD}{text}"));
    let inert = [
        "[remote \"o\"]\nurl = https://[::1]/a\nfetch = +refs/*:refs/*\n[branch \"a.b\"]\nremote = o",
        "[CORE] sparseCheckoutCone\r\n# fsmonitor = x",
        "[user]\nname = A\n[submodule \"a\"]\nupdate = rebase",
        "[core]\nworktree = ..",
    ];
    inert.iter().for_each(|text| assert_eq!(add(".git/config", text), Ok(()), "{text}"));
    let refused = [
        ("[core] FsMonitor = x", "core.fsmonitor"),
        ("[user]\nname = a # \\\n[core]\nhooksPath = x", "core.hookspath"),
        ("[includeIf \"onbranch:a\"]\npath = x", "includeif.onbranch:a.path"),
        ("[remote.o]\nuploadpack = x", "remote.o.uploadpack"),
        ("[remote \"o\"]\nurl = e\"x\"t::sh", "remote.o.url"),
        ("[submodule \"a\"]\nupdate = !x", "submodule.a.update"),
        ("[core]\nworktree = ../..", "core.worktree"),
        ("[core]\nworktree = ../link", "core.worktree"),
        ("[color \"\0\"]\na", "zero byte"),
        ("[core", "line 6"),
    ];
    for (text, cause) in refused {
        for file in [".git/config", "a/b/.git/config.worktree"]
            .iter()
            .take(if cause == "core.worktree" { 1 } else { 2 })
        {
            assert!(
                add(file, text).is_err_and(|why| why.contains(cause)),
                "{text}: {:?}",
                add(file, text)
            );
        }
    }
    assert_eq!(add(".git/modules/a/b/config", "[core]\nworktree = ../../../../a/b"), Ok(()));
    assert!(add(".git/modules/a/config", "[core]\nworktree = ../../hooks").is_err());
    for changed in [OLD.replace("less", "x\\bless"), OLD.replace("pager", "#")] {
        assert_eq!(
            check(&policy, &user.path(".git/config"), OLD, &changed),
            Err("it changes core.pager".into())
        );
    }
}

#[test]
fn a_pointer_may_be_empty_or_lead_to_a_guarded_place() {
    let user = Scratch::new();
    let policy = user.resolve(Request::default()).policy;
    let write = |file, text: &str| check(&policy, &user.path(file), "old", text).is_ok();
    assert!(write("a/.git", "") && write("a/.git", "gitdir: ../.git/modules/a\n"));
    assert!(write("a/.git", &format!("gitdir: {}\r\n", user.abs(".git/worktrees/a"))));
    assert!(write(".git/worktrees/a/commondir", "../..\n") && !write(".git/commondir", "../evil"));
    for place in [
        "../evil",
        "../.git/objects",
        "../.git ",
        "link/../../.git",
        "/tmp/.git",
        "../.git\n../evil",
        "",
    ] {
        assert!(!write("a/.git", &format!("gitdir: {place}")), "{place}");
    }
}

#[test]
fn git_finds_a_guarded_config_wherever_an_accepted_pointer_leads() {
    let user = Scratch::new();
    let policy = user.resolve(Request::default()).policy;
    user.link("link", "deep/er");
    user.link("a/link", "../deep/er");
    let pieces = select(&[
        "..", "../", "../", ".git", ".git/", "./", "/", "modules/", "a/", "link/../", " ", "\n",
        "\r", "\0",
    ]);
    proptest!(seeded(4096), |(pieces in prop::collection::vec(pieces, 0..6))| {
        let named = pieces.concat();
        if check(&policy, &user.path("a/.git"), "", &format!("gitdir: {named}")).is_ok() {
            let place = vfsbox::internal::canonical(&user.path("a").join(named.trim_end_matches(['\r', '\n'])));
            prop_assert!(matches!(policy.verdict_at(&place.join("config")).level, Level::Guarded(_)));
        }
    });
}
