//! `vfsbox completions`.

use crate::harness::{Run, Scratch};

#[test]
fn completions_name_the_commands() {
    let script = Scratch::new().vfsbox(&["completions", "bash"]).run().ok();
    assert!(script.stdout.contains("completions"), "{script}");
}
