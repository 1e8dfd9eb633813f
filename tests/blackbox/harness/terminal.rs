//! A real terminal of 80 by 24, in a tmux server of the test's own.

use super::{Run, Scratch, VFSBOX, eventually};

/// A script on a terminal. Its server ends when this is dropped.
pub struct Terminal<'a>(pub &'a Scratch);

impl<'a> Terminal<'a> {
    /// Starts `vfsbox ARGS`, where `args` is shell. Afterwards the screen has `ended STATUS`, and
    /// the terminal's modes.
    pub fn open(user: &'a Scratch, args: &str) -> Self {
        let terminal = Self(user);
        let script = format!("'{VFSBOX}' {args}; echo ended $?; stty -a | grep icanon; cat");
        terminal.tmux(&["new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", &script]);
        terminal
    }

    /// Gives its server a command, and returns what that prints.
    pub fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.root.join("tmux"));
        tmux.args(args).run().ok().stdout
    }

    /// Presses keys by their names in tmux, and types other words.
    pub fn press(&self, keys: &[&str]) -> &Self {
        self.tmux(&[&["send-keys"], keys].concat());
        self
    }

    /// Waits until the screen has `text`, and gives the screen.
    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        eventually(&format!("the screen has {text:?}"), || {
            Some(self.tmux(&["capture-pane", "-p"])).filter(|screen| screen.contains(text))
        })
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.tmux(&["capture-pane", "-p"]));
        }
        self.tmux(&["kill-server"]);
        // The next server must not meet this one on its way out.
        let _ = std::fs::remove_file(self.0.root.join("tmux"));
    }
}
