//! Times vfsbox side by side with native runs, other sandboxes and other FUSE layers.
//!
//! `bench/run` starts it. To add a workload, add an entry to `workloads.rs`.

mod chart;
mod client;
mod contender;
mod fixture;
mod host;
mod measure;
mod origin;
mod report;
mod workloads;

use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, io};

use clap::Parser;

use crate::contender::Contender;
use crate::host::Host;
use crate::report::Report;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Times vfsbox side by side with native runs, other sandboxes and other FUSE layers.
#[derive(Parser)]
#[command(name = "bench/run", after_help = workloads::help())]
struct Args {
    /// Only the workloads whose names contain one of these
    workloads: Vec<String>,
    /// Only these contenders
    #[arg(short, long, value_delimiter = ',', value_parser = contender::NAMES)]
    contenders: Vec<String>,
    /// Take this many samples of each, instead of as many as fit in a few seconds
    #[arg(short, long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// The binary to time, instead of a fresh release build; repeat it to compare builds
    #[arg(long, value_name = "FILE")]
    vfsbox: Vec<PathBuf>,
    /// Save the results as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Save a chart
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Measure nothing: make the table and the chart from JSON results on stdin
    #[arg(long)]
    report: bool,
}

fn measure(args: &Args) -> Result<()> {
    let host = Host::enter()?;
    origin::start()?;
    let mut contenders = Contender::all(&host, &args.vfsbox)?;
    contenders.retain(|it| args.contenders.is_empty() || args.contenders.contains(&it.family()));
    let mut workloads = workloads::all();
    if !args.workloads.is_empty() {
        workloads.retain(|it| args.workloads.iter().any(|part| it.name.contains(part)));
    }
    if workloads.is_empty() {
        return Err("no workload has such a name; --help lists them".into());
    }
    let mut report = Report::new(host.describe()?);
    for workload in &workloads {
        report.workloads.push(measure::compare(&host, workload, &contenders, args.rounds)?);
    }
    report.judge();
    Ok(serde_json::to_writer(io::stdout(), &report)?)
}

fn report(args: &Args) -> Result<()> {
    let report: Report = serde_json::from_reader(io::stdin()).map_err(|_| "no results")?;
    print!("{report}");
    if let Some(file) = &args.json {
        fs::write(file, serde_json::to_string_pretty(&report)? + "\n")?;
    }
    if let Some(file) = &args.svg {
        fs::write(file, chart::Chart(&report).to_string())?;
    }
    if report.vfsbox_failed() { Err("vfsbox did not do all of the work".into()) } else { Ok(()) }
}

fn main() -> ExitCode {
    let args = Args::parse();
    match if args.report { report(&args) } else { measure(&args) } {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("bench: {error}");
            ExitCode::FAILURE
        }
    }
}
