//! Paths as people type them, turned into entries that mean the same from any folder.

use std::path::{Path, PathBuf, is_separator};

use super::{Config, Saved, Step};
use crate::policy::{Access, Effect, Source, Target};
use crate::resolve::{Request, Resolved, canonical, normalise, resolve};
use crate::settings::edit::{Action, path_entry};
use crate::settings::{List, Section, Setting, Settings};
use crate::text::{quote, show};
use crate::{Error, Result};

/// A typed path or pattern.
struct Typed {
    /// As it is saved.
    entry: String,
    /// The one place that it names, unless it has wildcards or variables.
    path: Option<PathBuf>,
}

impl Config {
    /// The place that a typed path names. A quoted `~` is the home too.
    pub(super) fn absolute(&self, typed: &Path) -> PathBuf {
        let path =
            typed.strip_prefix("~").map_or(self.cwd.join(typed), |rest| self.home.join(rest));
        normalise(&path)
    }

    fn entry_for(&self, path: &Path) -> Result<String> {
        let home = if path.starts_with(&self.home) { &self.home } else { &canonical(&self.home) };
        path_entry(path, home)
    }

    fn interpret(&self, typed: &str) -> Result<Typed> {
        let path = self.absolute(typed.as_ref());
        let has_wildcard =
            typed.contains(['*', '?', '[']) || typed.contains('{') && typed.contains(',');
        let entry = if typed.trim().is_empty() {
            return Err(Error::new("a path is missing"));
        } else if path.symlink_metadata().is_ok() && !typed.contains('*')
            || !has_wildcard && !typed.contains('$') && !typed.starts_with('!')
        {
            return Ok(Typed { entry: self.entry_for(&path)?, path: Some(path) });
        } else if let Some(excepted) = typed.strip_prefix('!') {
            format!("!{}", self.interpret(excepted)?.entry)
        } else if typed.starts_with(['~', '$'])
            || Path::new(typed).is_absolute()
            || has_wildcard && (typed.starts_with("**/") || !typed.contains(is_separator))
        {
            typed.into()
        } else {
            let folder = self.entry_for(&self.cwd)?;
            let folder = if has_wildcard { glob::Pattern::escape(&folder) } else { folder };
            format!("{}/{}", folder.trim_end_matches('/'), typed.trim_start_matches("./"))
        };
        Ok(Typed { entry, path: None })
    }

    fn list(&self, list: List) -> Result<Setting> {
        self.setting(&list.path().join("."))
    }

    /// Adds typed paths to a list of paths. A path moves between the
    /// two lists of grants, and the grant of a link comes with one of its target.
    pub fn add_paths(&self, list: List, typed: &[String]) -> Result<Saved> {
        let (access, rival) = match list {
            List::ReadwritePaths => (Some(Access::Write), Some(List::ReadonlyPaths)),
            List::ReadonlyPaths => (Some(Access::Read), Some(List::ReadwritePaths)),
            _ => (None, None),
        };
        let mut all: Vec<_> =
            typed.iter().map(|typed| self.interpret(typed)).collect::<Result<_>>()?;
        let plan = |old: &Settings| {
            let links =
                all.iter().filter_map(|typed| typed.path.as_ref().filter(|p| p.is_symlink()));
            let links = links.filter(|_| access.is_some());
            let targets: Vec<_> = links.filter_map(|link| self.target(link, old)).collect();
            for target in targets {
                all.push(Typed { entry: self.entry_for(&target)?, path: Some(target) });
            }
            let mut steps = Vec::new();
            for typed in &all {
                if let Some(rival) = rival {
                    steps.extend(self.removals(old, rival, typed)?);
                }
                steps.push((self.list(list)?, Action::Add(typed.entry.clone())));
            }
            Ok(steps)
        };
        self.save_planned(plan, |resolved, warnings| {
            let Some(access) = access else { return Ok(()) };
            let mut paths = typed.iter().filter_map(|typed| self.interpret(typed).ok()?.path);
            paths.try_for_each(|path| review(&canonical(&path), access, resolved, warnings))
        })
    }

    /// The target of a link, if a flag that named the link would grant it. A sandboxed command
    /// may have made the link, to lead to the home or to a credential.
    fn target(&self, link: &Path, settings: &Settings) -> Option<PathBuf> {
        let (ro, draft) = (vec![link.into()], Some(settings.clone()));
        let resolved = resolve(&Request { ro, draft, ..self.request.clone() }).ok()?;
        let target = canonical(link);
        let wanted = (&Target::path(&target), Effect::Read, Source::Flag);
        let mut rules = resolved.policy.rules().iter();
        rules.any(|rule| (&rule.target, rule.effect, rule.source) == wanted).then_some(target)
    }

    /// Removes typed paths, hosts or variables from every list that has them.
    pub fn remove(&self, typed: &[String]) -> Result<Saved> {
        let plan = |old: &Settings| {
            let mut steps = Vec::new();
            for text in typed {
                let (reading, before) = (self.interpret(text)?, steps.len());
                let link = reading.path.as_ref().filter(|path| path.is_symlink());
                let target = Typed { entry: String::new(), path: link.map(|link| canonical(link)) };
                for &list in self.section(old).iter().flat_map(|section| section.lists.keys()) {
                    let mut found = self.removals(old, list, &reading)?;
                    if found.is_empty() {
                        found =
                            self.removals(old, list, &Typed { entry: text.clone(), path: None })?;
                    } else if !list.denies() {
                        found.extend(self.removals(old, list, &target)?);
                    }
                    steps.extend(found);
                }
                if steps.len() == before {
                    let (file, text) = (show(&self.file), quote(text));
                    return Err(Error::new(format_args!("no list in {file} has {text}")));
                }
            }

            Ok(steps)
        };
        self.save_planned(plan, |_, _| Ok(()))
    }

    /// The steps that take `typed` out of a list, however it is spelt there.
    fn removals(&self, settings: &Settings, list: List, typed: &Typed) -> Result<Vec<Step>> {
        let setting = self.list(list)?;
        let items = self.section(settings).and_then(|section| section.lists.get(&list));
        let is_same = |text: &&String| {
            let is_fixed = text.starts_with('~') || Path::new(text).is_absolute();
            **text == typed.entry || is_fixed && Some(self.absolute(text.as_ref())) == typed.path
        };
        let same = items.into_iter().flatten().map(|item| &item.text).filter(is_same);
        Ok(same.map(|text| (setting.clone(), Action::Remove(text.clone()))).collect())
    }

    fn section<'s>(&self, settings: &'s Settings) -> Option<&'s Section> {
        self.server.as_ref().map_or(Some(&settings.shared), |name| settings.servers.get(name))
    }
}

/// Refuses a grant that an administrator forbids, and warns of one that a rule still overrides.
fn review(
    path: &Path, access: Access, resolved: &Resolved, warnings: &mut Vec<String>,
) -> Result<()> {
    if !resolved.limits.permit(access, path) {
        return Err(Error::new(format_args!(
            "managed settings do not permit granting {}",
            show(path)
        )));
    }
    let refusal = resolved.policy.verdict_at(path).permits(access).err();
    if let Some(rule) = refusal.and_then(|refusal| refusal.rule).filter(|_| warnings.is_empty()) {
        let written = rule.written.clone().map_or(rule.target.to_path(), PathBuf::from);
        let (path, source) = (show(path), rule.source.label());
        warnings.push(format!("{path} is still refused by {} ({source})", show(&written)));
    }
    Ok(())
}
