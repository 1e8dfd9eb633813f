//! `vfsbox completions` and `vfsbox man`.

use crate::harness::{Run, Scratch};

#[test]
fn completions_name_the_visible_commands() {
    let script = Scratch::new().vfsbox(&["completions", "bash"]).run().ok();
    assert!(script.stdout.contains("completions"), "{script}");
    assert!(!script.stdout.contains("hosted"), "{script}");
}

#[test]
fn each_visible_command_gets_a_man_page() {
    let s = Scratch::new();
    s.vfsbox(&["man", "man/man1"]).run().prints("");
    assert!(s.read("man/man1/vfsbox.1").contains(r"vfsbox\-run(1)"));
    assert!(s.read("man/man1/vfsbox-run.1").contains(r"\-\-fail\-on\-denial"));
    assert!(s.exists("man/man1/vfsbox-config-allow.1") && !s.exists("man/man1/vfsbox-hosted.1"));
    s.vfsbox(&["man", "man/man1/vfsbox.1"]).run().code(125).says("cannot write man pages to");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let s = Scratch::new();
    for args in [&["completions", "bash"][..], &["check", "--ro", "gone", "."]] {
        let (_, closed) = std::io::pipe().unwrap();
        let ended = s.vfsbox(args).stdout(closed.try_clone().unwrap()).stderr(closed).status();
        assert_eq!(ended.unwrap().code(), Some(0), "{args:?}");
    }
}
