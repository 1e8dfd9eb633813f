//! Servers, client configs, the tool server and the library.

#[cfg(unix)]
mod client;
#[cfg(unix)]
mod files;
#[cfg(unix)]
mod library;
#[cfg(unix)]
mod real;
#[cfg(unix)]
mod servers;
#[cfg(unix)]
mod tools;
mod wrap;

/// Processes that try to outlive their command, found by an argument that is theirs alone.
#[cfg(unix)]
struct Survivors(String);

#[cfg(unix)]
impl Survivors {
    fn new() -> Self {
        Self(format!("sleep 600.{}", fastrand::u64(..)))
    }

    /// Starts two, one of them in a session of its own, and ignores what asks it to end.
    fn script(&self) -> String {
        format!("trap '' HUP INT TERM; setsid {0} & {0}; exit", self.0)
    }

    #[track_caller]
    fn wait_for(&self, count: usize) {
        crate::harness::eventually(&format!("{count} processes are running"), || {
            let all = std::process::Command::new("ps").args(["-eo", "args"]).output().unwrap();
            let all = String::from_utf8_lossy(&all.stdout);
            (all.lines().filter(|line| *line == self.0).count() == count).then_some(())
        });
    }
}
