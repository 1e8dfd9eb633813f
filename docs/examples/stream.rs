//! Following a command's output and its refusals from tokio.

use std::error::Error;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::ChildStdout;
use vfsbox::Sandbox;

/// Prints each line and each refusal as it comes.
#[tokio::main]
pub async fn main() -> Result<(), Box<dyn Error>> {
    let sandbox = Sandbox::builder().deny("**/.env").build()?;
    let command = sandbox.shell("echo one; echo KEY=1 >.env; echo two");
    let mut child = command.on_refusal(|refusal| eprintln!("{refusal}")).spawn()?;

    let stdout = ChildStdout::from_std(child.stdout.take().ok_or("no output")?)?;
    let mut lines = BufReader::new(stdout).lines();
    while let Some(line) = lines.next_line().await? {
        println!("> {line}");
    }
    println!("{:?}", child.wait_async().await?.exit);
    Ok(())
}
