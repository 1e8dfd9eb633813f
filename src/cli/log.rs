//! `vfsbox log`.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anstyle::Style;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, Zoned, civil};

use crate::audit::{self, Log, Run, RunId, Start, Wanted, Weight};
use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::resolve;
use crate::suggest::Table;
use crate::text::{self, count};

/// How many runs the table shows when nothing narrows it.
const RECENT: usize = 20;
/// How many rows a run gets in a table of several runs.
const ROWS: usize = 10;
const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// Only the latest run started in this workspace
    #[arg(long, conflicts_with_all = ["run", "name"])]
    last: bool,
    /// Only this run; the start of its id is enough
    #[arg(long, value_name = "ID", value_parser = parse_id)]
    run: Option<String>,
    /// Only the runs of this MCP or language server
    #[arg(long, value_name = "SERVER")]
    name: Option<String>,
    /// Only since then: 15m, 2h, 3d, today, 2027-01-31 or '2027-01-31 14:00'
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Keep printing refusals as they happen
    #[arg(short, long)]
    follow: bool,
    /// Leave nothing out of the table: every run, and harmless probes too
    #[arg(short, long)]
    all: bool,
    /// Print one JSON object for each refusal
    #[arg(long)]
    json: bool,
}

pub fn parse_id(id: &str) -> Result<String, &'static str> {
    let is_id = (1..=8).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| id.into()).ok_or("a run's id is up to eight hexadecimal digits")
}

fn parse_time(when: &str) -> Result<Timestamp, &'static str> {
    let now = Zoned::now();
    let local = |time: civil::DateTime| time.to_zoned(now.time_zone().clone());
    let zoned = match when.trim() {
        "today" => now.start_of_day(),
        "yesterday" => now.yesterday().and_then(|day| day.start_of_day()),
        when if let Ok(exact) = when.parse() => return Ok(exact),
        when if let Ok(span) = when.parse::<Span>() => now.checked_sub(span.abs()),
        when if let Ok(time) = when.parse() => local(time),
        when => when.parse().and_then(|time| local(now.date().to_datetime(time))),
    };
    zoned
        .map(|zoned| zoned.timestamp())
        .or(Err("try 15m, 2h, 3d, today, 2027-01-31 or '2027-01-31 14:00'"))
}

/// The run with this id, which must be in the log.
pub fn find(log: &Log, id: &str) -> Result<Run> {
    let run = log.find(&Wanted::Id(id.into()))?;
    run.ok_or_else(|| Error::new(format_args!("the log has no run {id}")))
}

impl Args {
    pub fn execute(self) -> Result<ExitCode> {
        let log = Log::open(&Dirs::from_env()?)?;
        let mut only = self.run.as_ref().map(|id| find(&log, id)).transpose()?;
        if self.last {
            only = log.find(&Wanted::In(resolve::workspace()?))?;
            if only.is_none() {
                super::outcome::say("vfsbox: the log has no run started in this workspace\n");
                return Ok(ExitCode::SUCCESS);
            }
        }
        let mut printer = Printer {
            args: &self,
            only: only.as_ref().map(|run| run.id),
            home: resolve::canonical(&std::env::home_dir().unwrap_or_default()),
            live: HashMap::new(),
            heading: None,
        };
        let mut follower = log.follow();
        let mut runs = match only {
            Some(run) if !self.follow => vec![run],
            _ => follower.read()?,
        };
        let mut out = io::BufWriter::new(anstream::stdout());
        for is_first in std::iter::once(true).chain(std::iter::repeat(false)) {
            match printer.print(&mut out, runs, is_first).and_then(|()| out.flush()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
                printed => printed.context("cannot print the log")?,
            }
            if !self.follow || printer.only.is_some_and(|id| !printer.live.contains_key(&id)) {
                break;
            }
            std::thread::sleep(POLL);
            runs = follower.read()?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

struct Printer<'a> {
    args: &'a Args,
    only: Option<RunId>,
    home: PathBuf,
    /// The starts of the runs that may yet add to the log.
    live: HashMap<RunId, (Timestamp, Start)>,
    /// The run whose heading was printed last.
    heading: Option<RunId>,
}

impl Printer<'_> {
    fn print(
        &mut self, out: &mut impl Write, mut runs: Vec<Run>, is_first: bool,
    ) -> io::Result<()> {
        runs.retain_mut(|run| self.select(run));
        if self.args.json {
            let mut line =
                |json: serde_json::Result<String>| writeln!(out, "{}", text::show_json(&json?));
            for run in &runs {
                if run.start.unconfined {
                    line(serde_json::to_string(&run.json()))?;
                }
                for record in &run.refusals {
                    line(serde_json::to_string(&record.json(run.start.name.as_deref())))?;
                }
            }
            return Ok(());
        }
        let is_whole = self.args.all || self.only.is_some();
        runs.retain(|run| {
            let matters =
                |record: &audit::Record| record.denial.weight(&run.start.cwd) < Weight::Probe;
            is_whole && (is_first || !run.refusals.is_empty())
                || run.start.unconfined
                || run.refusals.iter().any(matters)
        });
        let is_limited = is_first && !is_whole && self.args.since.is_none();
        let earlier = if is_limited { runs.len().saturating_sub(RECENT) } else { 0 };
        if earlier > 0 {
            writeln!(
                out,
                "({} left out; see --since and --all)\n",
                count(earlier, "earlier run", "earlier runs")
            )?;
        } else if runs.is_empty() && is_first && !self.args.follow {
            writeln!(out, "No refusals to show. --all lists every run.")?;
        }
        runs[earlier..].iter().try_for_each(|run| self.table(out, run))
    }

    /// Completes `run` with what was read of it before, and says whether it was asked for.
    fn select(&mut self, run: &mut Run) -> bool {
        if let Some((time, start)) = self.live.remove(&run.id) {
            // That it is unconfined has been said.
            (run.time, run.start) = (time, Start { unconfined: false, ..start });
        }
        if run.status.is_none() {
            self.live.insert(run.id, (run.time, run.start.clone()));
        }
        let since = self.args.since.unwrap_or(Timestamp::MIN);
        run.refusals.retain(|record| record.time >= since);
        self.only.is_none_or(|id| id == run.id)
            && (self.args.name.is_none() || self.args.name == run.start.name)
            && (run.time >= since || !run.refusals.is_empty())
    }

    fn table(&mut self, out: &mut impl Write, run: &Run) -> io::Result<()> {
        let table = Table { cwd: &run.start.cwd, home: &self.home };
        match self.heading.replace(run.id) {
            Some(above) if above == run.id => {}
            above => {
                writeln!(out, "{}{}", if above.is_some() { "\n" } else { "" }, self.describe(run))?
            }
        }
        let weighed = audit::by_weight(&run.refusals, table.cwd);
        let notable = weighed.partition_point(|(weight, _)| *weight < Weight::Probe);
        let shown = match self.only {
            _ if self.args.all => weighed.len(),
            Some(_) => weighed.len(),
            None if self.args.follow => notable,
            None => notable.min(ROWS),
        };
        write!(out, "{}", table.rows(weighed[..shown].iter().map(|(_, record)| (*record, None))))?;
        if shown < weighed.len() && !self.args.follow {
            writeln!(out, "  and {} more (vfsbox log --run {})", weighed.len() - shown, run.id)?;
        }
        if self.only.is_some() && weighed.is_empty() && !self.args.follow && !run.start.unconfined {
            writeln!(out, "  nothing was refused")?;
        }
        Ok(())
    }

    fn describe(&self, run: &Run) -> String {
        let (bold, start) = (Style::new().bold(), &run.start);
        let time = run.time.to_zoned(TimeZone::system()).strftime("%F %T");
        let mut heading = format!("{bold}run {}{bold:#}  {time}  ", run.id);
        heading += &run.status.map_or("not ended".into(), |status| format!("status {status}"));
        heading.extend(start.unconfined.then_some("  UNCONFINED"));
        heading.extend(start.name.iter().map(|name| format!("  server {}", text::show(name))));
        if !start.command.is_empty() {
            let words: Vec<_> = start.command.iter().map(text::quote).collect();
            heading +=
                &format!("\n  {}$ {}", text::quote_path(&start.cwd, &self.home), words.join(" "));
        }
        heading
    }
}
