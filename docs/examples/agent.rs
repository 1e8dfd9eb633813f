//! An agent's file tools and its shell, under one policy.

use std::error::Error;
use std::time::Duration;

use vfsbox::{Access, Sandbox};

/// Prints a verdict, what a command wrote, and what it was refused.
pub fn main() -> Result<(), Box<dyn Error>> {
    let sandbox = Sandbox::builder().deny("**/.env").build()?;

    if let Err(refusal) = sandbox.check(".env", Access::Read) {
        println!("{refusal}");
    }

    // File tools and commands share the session's /tmp.
    let files = sandbox.files()?;
    files.write("/tmp/greeting", "hello, world\n")?;
    files.edit("/tmp/greeting", "world", "sandbox")?;

    let command = sandbox.shell("cat /tmp/greeting; echo KEY=1 >.env");
    let output = command.timeout(Duration::from_secs(60)).output()?;
    print!("{}", String::from_utf8_lossy(&output.stdout));
    for refusal in &output.refusals {
        println!("{refusal}");
    }
    Ok(())
}
