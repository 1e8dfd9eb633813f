//! Servers, client configs, the tool server and the library.

#[cfg(target_os = "linux")]
mod client;
#[cfg(target_os = "linux")]
mod files;
#[cfg(target_os = "linux")]
mod library;
#[cfg(target_os = "linux")]
mod real;
#[cfg(target_os = "linux")]
mod servers;
#[cfg(target_os = "linux")]
mod tools;
mod wrap;

/// Processes that try to outlive their command, found by an argument that is theirs alone.
#[cfg(target_os = "linux")]
struct Survivors(String);

#[cfg(target_os = "linux")]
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
