//! The rules that people wrote: flags, settings files and the session's grants.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::disk::{Kind, Trace, normalise};
use super::draft::Draft;
use super::entry::{Expanded, Fault, expand};
use super::host::Host;
use super::limits::Limits;
use super::{Request, accents};
use crate::policy::{Access, Effect, Entry, Policy, Rule, Segment, Source, Target};
use crate::session::Grant;
use crate::settings::{Item, List, Sources};
use crate::text::show;
use crate::{Error, Result};

/// One entry of one list.
pub(super) struct Line<'a> {
    list: List,
    source: Source,
    text: Cow<'a, str>,
    /// Its place, if it is in a file.
    item: Option<&'a Item>,
    entry: Option<Entry>,
    excepts: bool,
    /// What it stands for: several things, if it has accents or a flag names a file with a `$`.
    readings: Vec<Expanded>,
}

impl Line<'_> {
    fn says(&self, what: impl Display) -> String {
        let flag = match self.list {
            List::ReadwritePaths => "--rw",
            List::ReadonlyPaths => "--ro",
            List::SocketPaths => "--socket",
            _ => "--deny",
        };
        match self.item {
            Some(item) => item.error(what).to_string(),
            None if self.source == Source::Flag => format!("{flag} {}: {what}", show(&*self.text)),
            None => format!("the session's grant of {}: {what}", show(&*self.text)),
        }
    }

    /// A flag was typed just now, so what becomes of it is said at once.
    fn note(&self, draft: &mut Draft, what: impl Display) {
        let notes =
            if self.source == Source::Flag { &mut draft.warnings } else { &mut draft.notes };
        notes.push(self.says(what));
    }

    fn rule(&self, target: Target, effect: Effect) -> Rule {
        let (written, entry) = (Some(self.text.to_string()), self.entry);
        Rule { target, effect, source: self.source, written, entry }
    }

    /// What this line asks to be granted.
    fn asks(&self, host: &Host) -> Option<(Access, Trace)> {
        let access = match self.list {
            _ if self.excepts || matches!(self.source, Source::Project | Source::Managed) => None,
            List::ReadwritePaths => Some(Access::Write),
            List::ReadonlyPaths => Some(Access::Read),
            List::SocketPaths => Some(Access::Connect),
            _ => None,
        }?;
        let path = normalise(&host.cwd.join(&self.readings.first()?.literal));
        Some((access, host.disk.trace(&path)))
    }

    /// The folders that a relative restriction starts at.
    fn bases<'h>(&'h self, host: &'h Host) -> Vec<&'h Path> {
        match self.item {
            Some(item) if self.source == Source::Project => {
                item.file.parent().into_iter().collect()
            }
            Some(_) => host.repositories.iter().chain([&host.cwd]).map(PathBuf::as_path).collect(),
            None => vec![&host.cwd],
        }
    }
}

/// Reads every list of paths, and marks where their grants let commands write.
pub(super) fn read<'a>(
    draft: &mut Draft, request: &'a Request, sources: &'a Sources, session: &'a [Grant],
) -> Result<Vec<Line<'a>>> {
    let (mut lines, mut lists) = (Vec::new(), 0);
    for (list, flags) in [
        (List::ReadwritePaths, &request.rw),
        (List::ReadonlyPaths, &request.ro),
        (List::DeniedPaths, &request.deny),
        (List::SocketPaths, &request.socket),
    ] {
        let mut arrays = vec![(Source::Flag, flags.iter().map(|path| (&**path, None)).collect())];
        for (file, items) in sources.lists(list) {
            if file.source != Source::Managed || list.denies() {
                let items = items.iter().map(|item| (Path::new(&item.text), Some(item)));
                arrays.push((file.source, items.collect::<Vec<_>>()));
            }
        }
        for (source, array) in arrays {
            let restricts = matches!(list, List::DeniedPaths | List::ReadonlyPaths);
            let excepts = |path: &Path| restricts && path.to_string_lossy().starts_with('!');
            let numbered = array.iter().any(|(path, _)| excepts(path));
            lists += u32::from(numbered);
            for (index, (path, item)) in (0..).zip(array) {
                let (text, excepts) = (path.to_string_lossy(), excepts(path));
                let entry = numbered.then_some(Entry { list: lists, index });
                let mut line = Line { list, source, text, item, entry, excepts, readings: vec![] };
                interpret(draft, &mut line, path)?;
                lines.push(line);
            }
        }
    }
    lines.extend(session.iter().map(|grant| Line {
        list: if grant.writable { List::ReadwritePaths } else { List::ReadonlyPaths },
        source: Source::Session,
        text: grant.path.to_string_lossy(),
        item: None,
        entry: None,
        excepts: false,
        readings: vec![Expanded { literal: grant.path.clone(), pattern: None }],
    }));
    for line in lines.iter().filter(|line| line.list == List::ReadwritePaths) {
        if let Some((_, trace)) = line.asks(draft.host) {
            draft.exposed.insert(trace.real);
        }
    }
    Ok(lines)
}

fn interpret(draft: &mut Draft, line: &mut Line, raw: &Path) -> Result<()> {
    let host = draft.host;
    let text = &line.text[usize::from(line.excepts)..];
    if text.is_empty() {
        return Err(Error::new(line.says("a path is missing")));
    }
    // The shell has dealt with a flag already, and what is left may simply be a file's name.
    let is_name = line.source == Source::Flag
        && !line.excepts
        && (raw.to_str().is_none()
            || text.contains(['$', '['])
                && host.disk.trace(&host.cwd.join(raw)).kind != Kind::Missing);
    let expanded = expand(host, text, line.source == Source::Managed);
    if is_name {
        line.readings.push(Expanded { literal: raw.into(), pattern: None });
    }
    match expanded {
        Ok(entry) => {
            // A grant goes by the first reading, and a restriction by all of them.
            let on_disk = accents::as_on_disk(host, &entry.literal);
            line.readings.extend(on_disk.map(|literal| Expanded { literal, pattern: None }));
            line.readings.push(entry);
            let others = accents::other_forms(text).into_iter();
            line.readings.extend(
                others.flat_map(|form| expand(host, &form, line.source == Source::Managed)),
            );
        }
        Err(_) if is_name => {}
        Err(fault @ Fault::Unset(_)) if !line.list.denies() => {
            line.note(draft, format_args!("left out: {fault}"));
        }
        Err(fault) => return Err(Error::new(line.says(fault))),
    }
    Ok(())
}

/// Adds the rules of `lines`, and gives the sockets that they grant.
pub(super) fn apply(draft: &mut Draft, lines: &[Line], limits: &Limits) -> Vec<PathBuf> {
    let (host, mut sockets) = (draft.host, Vec::new());
    let named_directly = LazyCell::new(|| {
        let traces = lines.iter().filter_map(|line| Some(line.asks(host)?.1));
        let direct = traces.filter(|trace| !trace.hops.iter().any(|hop| hop.is_last()));
        direct.map(|trace| trace.real).collect::<foldhash::HashSet<_>>()
    });
    for line in lines {
        if let Some((access, trace)) = line.asks(draft.host)
            && may_grant(draft, line, access, &trace, limits, |path| named_directly.contains(path))
        {
            draft.show_way(&trace, line.source);
            let effect = match access {
                Access::Read => Effect::Read,
                Access::Write => Effect::Write,
                Access::Connect => {
                    draft.add(&trace.real, Effect::Passage, line.source);
                    sockets.push(trace.real.clone());
                    // Agents keep their sockets in `~/.ssh` and the like, which takes a grant to lift.
                    if !draft.is_protected(&trace.real) {
                        continue;
                    }
                    Effect::Read
                }
            };
            draft.push(&trace.real, line.rule(Target::path(&trace.real), effect));
        }
        let effect = match line.list {
            _ if line.excepts => Effect::Except,
            List::DeniedPaths => Effect::Deny,
            List::ReadonlyPaths if line.source == Source::Project => Effect::Seal,
            List::ReadonlyPaths => Effect::Restrict,
            _ => continue,
        };
        for reading in &line.readings {
            let mut rule = line.rule(Target::anywhere(), effect);
            if effect == Effect::Restrict && reading.pattern.is_none() {
                // No exception reaches the grant, so none may reach what is left when it is dropped.
                rule.entry = rule.entry.map(|entry| Entry { index: u32::MAX, ..entry });
            }
            restrict(draft, line, reading, &rule);
        }
    }
    sockets.sort_unstable();
    sockets.dedup();
    sockets
}

fn may_grant(
    draft: &mut Draft, line: &Line, access: Access, trace: &Trace, limits: &Limits,
    is_named_directly: impl Fn(&Path) -> bool,
) -> bool {
    let (host, target) = (draft.host, show(&trace.real));
    let is_pattern = trace.kind == Kind::Missing
        && line.readings.iter().any(|reading| reading.pattern.is_some());
    if is_pattern && access == Access::Read {
        return false;
    }
    // Whatever becomes of the grant, floating restrictions keep their reach.
    if access != Access::Connect {
        draft.scopes.push(trace.real.clone());
    }
    let is_link = trace.hops.iter().any(|hop| hop.is_last());
    // A link that a flag names is followed, as the user has it in sight; no other doubtful one is.
    let named = |link: &Path| {
        line.source == Source::Flag
            && trace.hops.iter().find(|hop| hop.is_last()).is_some_and(|hop| hop.link == link)
            && !host.is_too_wide(&trace.real)
            && !draft.is_protected(&trace.real)
    };
    let mut planted = trace.hops.iter().filter(|hop| draft.could_plant(hop));
    let followed = planted.clone().next().is_some();
    let problem = if is_pattern {
        "a pattern cannot be granted; name a folder that holds its matches".into()
    } else if trace.kind == Kind::Missing {
        "it does not exist, so it is not granted".into()
    } else if let Some(hop) = planted.find(|hop| !named(&hop.link)) {
        let link = show(&hop.link);
        format!("a sandboxed command could have made the link {link}; to grant {target}, name it")
    } else if is_link && line.source != Source::Flag && access != Access::Connect {
        draft.show_way(trace, line.source);
        format!("it is a link; to grant its target, add {target}")
    } else if !limits.permit(access, &trace.real) {
        "managed settings do not permit this grant".into()
    } else if access == Access::Connect && trace.kind != Kind::Special {
        "it is not a socket".into()
    } else {
        if followed {
            line.note(draft, format_args!("it is a link, so {target} is granted"));
        }
        return true;
    };
    // `config allow` saves a link together with its target, which leaves nothing to say.
    if !(is_link && is_named_directly(&trace.real)) {
        line.note(draft, problem);
    }
    false
}

fn restrict(draft: &mut Draft, line: &Line, reading: &Expanded, rule: &Rule) {
    let host = draft.host;
    let mut anchor = |path: &Path, aim: &dyn Fn(Target) -> Vec<Target>| {
        let mut paths: Vec<_> =
            line.bases(host).iter().map(|dir| normalise(&dir.join(path))).collect();
        paths.dedup();
        for path in paths {
            if !line.excepts {
                draft.restrict(&path, rule, aim);
                continue;
            }
            // An exception is about a name. A link could lead it to the very file that is denied.
            let trace = host.disk.trace(&path);
            let stop = trace.hops.iter().find(|hop| hop.is_last() || draft.could_plant(hop));
            let path = stop.map_or(trace.real.clone(), |hop| normalise(&hop.link.join(&hop.rest)));
            let targets = aim(Target::path(path)).into_iter();
            draft.rules.extend(targets.map(|target| Rule { target, ..rule.clone() }));
        }
    };
    let Some(pattern) = &reading.pattern else {
        return anchor(&reading.literal, &|target| vec![target]);
    };
    if line.text.contains('{') {
        anchor(&reading.literal, &|target| vec![target]);
    }
    // A project's patterns stay in its folder, unless that would reach every tool in the home.
    let local =
        line.source == Source::Project && !line.bases(host).iter().any(|dir| host.is_too_wide(dir));
    if pattern.floats && !local {
        let targets = pattern.beneath(&Target::anywhere()).into_iter();
        draft.rules.extend(targets.map(|target| Rule { target, ..rule.clone() }));
    } else {
        anchor(&pattern.prefix, &|base| pattern.beneath(&base));
    }
}

/// Says which exceptions cannot work: nothing in a folder is looked at once the folder matches.
pub(super) fn idle_exceptions(policy: &Policy) -> impl Iterator<Item = String> {
    let exceptions = policy.rules().iter().filter(|rule| rule.effect == Effect::Except);
    exceptions.filter(|rule| !rule.target.floating).filter_map(|except| {
        let (_, parents) = except.target.segments.split_last()?;
        let parents = parents.iter().take_while(|part| matches!(part, Segment::Name(_)));
        let folder = Target { floating: false, segments: parents.cloned().collect() }.to_path();
        let rule = policy.verdict_at(&folder).rule?;
        (rule.entry?.list == except.entry?.list).then_some(())?;
        let (except, written) = (show(except.written.as_ref()?), show(rule.written.as_ref()?));
        Some(format!("{except} has no effect, as {written} covers its folder; use {written}/*"))
    })
}
