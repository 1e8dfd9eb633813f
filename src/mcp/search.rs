//! The work of the `grep` and `glob` tools. It runs inside the sandbox, as `vfsbox search`, so it
//! needs no checks of its own and no program installed.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::WalkBuilder;
use ignore::overrides::OverrideBuilder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::text::show;

/// The hidden subcommand.
pub const SUBCOMMAND: &str = "search";
/// The most lines that a search gives.
const MAX_LINES: usize = 500;
/// A longer line is cut, as minified code would fill the answer.
const MAX_LINE_BYTES: usize = 400;
/// The most memory that one line of a file may take.
const MAX_HEAP: usize = 64 << 20;

/// A search, as it goes to the process inside.
#[derive(Serialize, Deserialize)]
pub enum Search {
    /// By content.
    Grep(Grep),
    /// By name.
    Glob(Glob),
}

/// What to look for in files.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grep {
    /// A regular expression, in ripgrep's syntax.
    pattern: String,
    /// The file or folder to search. Default: the working directory.
    path: Option<PathBuf>,
    /// Search only files that match this pattern, such as `*.rs` or `src/**/*.{ts,tsx}`.
    glob: Option<String>,
    /// Match letters of either case.
    #[serde(default)]
    ignore_case: bool,
    /// Lines to show before and after each match.
    #[serde(default)]
    context: u8,
    /// Search files that git ignores too.
    #[serde(default)]
    include_ignored: bool,
}

/// Which files to find.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Glob {
    /// A pattern such as `src/**/*.{ts,tsx}`. One with no slash, such as `*.rs`, matches at any depth.
    pattern: String,
    /// The folder that the pattern starts at. Default: the working directory.
    path: Option<PathBuf>,
    /// Find files that git ignores too.
    #[serde(default)]
    include_ignored: bool,
}

impl Search {
    /// Writes the results to `out`, in the order of their paths.
    pub fn run(&self, out: impl Write) -> Result<()> {
        let mut lines = Lines { out, path: PathBuf::new(), count: 0 };
        match self {
            Self::Grep(grep) => grep.run(&mut lines)?,
            Self::Glob(glob) => glob.run(&mut lines)?,
        }
        match lines.count {
            0 => writeln!(lines.out, "No matches."),
            1..=MAX_LINES => Ok(()),
            _ => writeln!(lines.out, "[stopped after {MAX_LINES} lines; narrow the search]"),
        }
        .and_then(|()| lines.out.flush())
        .context("cannot write the results")
    }
}

impl Grep {
    fn run(&self, lines: &mut Lines<impl Write>) -> Result<()> {
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(self.ignore_case)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(&self.pattern)
            .context("bad pattern")?;
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .before_context(self.context.into())
            .after_context(self.context.into())
            .heap_limit(Some(MAX_HEAP))
            .build();
        for path in files(self.path.as_deref(), self.glob.as_deref(), self.include_ignored)? {
            lines.path.clone_from(&path);
            if let Err(error) = searcher.search_path(&matcher, &path, &mut *lines) {
                eprintln!("skipped {}: {error}", show(&path));
            }
            if lines.count > MAX_LINES {
                break;
            }
        }
        Ok(())
    }
}

impl Glob {
    fn run(&self, lines: &mut Lines<impl Write>) -> Result<()> {
        for path in files(self.path.as_deref(), Some(&self.pattern), self.include_ignored)? {
            if !lines.push(show(&path)).context("cannot write the results")? {
                break;
            }
        }
        Ok(())
    }
}

/// The files under `root` that match `glob`, hidden ones included, but for git's own.
fn files(
    root: Option<&Path>, glob: Option<&str>, include_ignored: bool,
) -> Result<impl Iterator<Item = PathBuf>> {
    let home = std::env::home_dir().unwrap_or_default();
    let mut root = in_home(root.unwrap_or(Path::new(".")), &home);
    let mut only = OverrideBuilder::new("");
    if let Some(glob) = glob {
        // Folders that lead the pattern are where the walk starts, which also serves absolute ones.
        let literal = &glob[..glob.find(['*', '?', '[', '{', '!']).unwrap_or(glob.len())];
        let (folders, rest) = glob.split_at(literal.rfind('/').map_or(0, |slash| slash + 1));
        root.extend(in_home(folders.as_ref(), &home).components());
        let anchor = if folders.is_empty() { "" } else { "/" };
        only.add(&format!("{anchor}{rest}")).context("bad pattern")?;
    }
    let only = only.build().context("bad pattern")?;
    root.metadata().context(format_args!("cannot search {}", show(&root)))?;
    let walk = WalkBuilder::new(&root)
        .standard_filters(!include_ignored)
        .hidden(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .sort_by_file_name(Ord::cmp)
        .build();
    // The pattern is no override of the walk's, or a match would bring an ignored file back.
    Ok(walk.filter_map(move |entry| {
        let path = entry.map_err(|error| eprintln!("skipped {}", show(&error.to_string()))).ok()?;
        let is_file = path.file_type()?.is_file();
        let path = path.path();
        let beneath = path.strip_prefix(&root).ok()?;
        let wanted = beneath.as_os_str().is_empty() || !only.matched(beneath, false).is_ignore();
        (is_file && wanted).then(|| path.strip_prefix(".").unwrap_or(path).to_owned())
    }))
}

/// `path` with a leading `~` expanded, since that is how refusals spell the home to a model.
pub fn in_home(path: &Path, home: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| path.into(), |rest| home.iter().chain(rest).collect())
}

/// The results so far.
struct Lines<W> {
    out: W,
    /// The file being searched.
    path: PathBuf,
    count: usize,
}

impl<W: Write> Lines<W> {
    /// Writes a line, or gives false if there are enough.
    fn push(&mut self, line: impl std::fmt::Display) -> io::Result<bool> {
        self.count += 1;
        if self.count <= MAX_LINES {
            writeln!(self.out, "{line}")?;
        }
        Ok(self.count <= MAX_LINES)
    }

    fn push_text(&mut self, mark: char, number: Option<u64>, text: &[u8]) -> io::Result<bool> {
        let text = text.trim_ascii_end();
        let more = if text.len() > MAX_LINE_BYTES { " [line cut]" } else { "" };
        let text = String::from_utf8_lossy(&text[..text.len().min(MAX_LINE_BYTES)]);
        let line = format!("{}{mark}{}{mark}{text}{more}", show(&self.path), number.unwrap_or(0));
        self.push(line)
    }
}

impl<W: Write> Sink for Lines<W> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        self.push_text(':', line.line_number(), line.bytes())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.push_text('-', line.line_number(), line.bytes())
    }
}
