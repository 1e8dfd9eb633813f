//! The servers in a client's config file, and the two edits made to them. Each edit undoes the
//! other to the byte.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstNode, CstObject, CstObjectProp, CstRootNode, CstStringLit};
use serde_json::Value;

use crate::resolve::ServerKind;

/// The keys under which clients keep their servers.
const TABLES: [(&str, ServerKind); 3] = [
    ("mcpServers", ServerKind::Mcp),
    ("servers", ServerKind::Mcp),
    ("lspServers", ServerKind::Lsp),
];

/// One server's entry.
pub struct Entry {
    pub name: String,
    pub kind: ServerKind,
    /// The project that the file lists it under, as `~/.claude.json` does.
    pub project: Option<PathBuf>,
    object: CstObject,
}

/// How a local server is started.
pub struct Local {
    pub command: String,
    pub args: Vec<String>,
    /// The names of the variables that the entry sets.
    pub env: Vec<String>,
    pub env_file: Option<String>,
    pub cwd: Option<String>,
    /// The entry has `args`, even if it is empty.
    pub has_args: bool,
    object: CstObject,
    literal: CstStringLit,
}

/// Every entry in a file, or none if it has no table of servers.
pub fn entries(root: &CstRootNode) -> Option<Vec<Entry>> {
    let root = root.object_value()?;
    let mut places = vec![(root.clone(), None)];
    for (key, value) in children(&root) {
        match (key.as_str(), value) {
            // VS Code's settings.json.
            ("mcp", Some(mcp)) => places.push((mcp, None)),
            ("projects", Some(projects)) => places.extend(
                children(&projects).filter_map(|(path, at)| Some((at?, Some(path.into())))),
            ),
            _ => {}
        }
    }
    let mut tables = Vec::new();
    for (place, project) in places {
        tables.extend(children(&place).filter_map(|(key, table)| {
            let (_, kind) = TABLES.iter().find(|(known, _)| *known == key)?;
            Some((table?, *kind, project.clone()))
        }));
    }
    // A `.mcp.json` may also be the bare table.
    let is_server = |entry: &CstObject| entry.get("command").or(entry.get("url")).is_some();
    if tables.is_empty() {
        children(&root).filter_map(|(_, entry)| entry).find(is_server)?;
        tables.push((root, ServerKind::Mcp, None));
    }
    let entries = tables.iter().flat_map(|(table, kind, project)| {
        // What is not an object is no server: people write comments as keys with a string.
        children(table).filter_map(|(name, object)| {
            Some(Entry { name, kind: *kind, project: project.clone(), object: object? })
        })
    });
    Some(entries.collect())
}

/// The project that a config file belongs to, by its name.
pub fn project_of(file: &Path) -> Option<&Path> {
    let folder = file.parent()?;
    match (folder.file_name()?.to_str(), file.file_name()?.to_str()) {
        (Some(".vscode" | ".cursor" | ".github" | ".claude"), _) => folder.parent(),
        (_, Some(".mcp.json")) => Some(folder),
        _ => None,
    }
}

fn children(object: &CstObject) -> impl Iterator<Item = (String, Option<CstObject>)> + use<> {
    (object.properties().into_iter())
        .map(|property| (property.decoded_name().unwrap_or_default(), property.object_value()))
}

impl Entry {
    /// How it is started; none for a remote server. An error says what is wrong with the entry.
    pub fn local(&self) -> Result<Option<Local>, String> {
        let object = &self.object;
        // Clients take the last of a repeated key, and an edit to another would confine nothing.
        for key in ["command", "args", "env", "cwd"] {
            if children(object).filter(|(name, _)| name == key).count() > 1 {
                return Err(format!("it has \"{key}\" twice"));
            }
        }
        let value = jsonc_parser::parse_to_serde_value(&object.to_string(), &Default::default());
        let value: Value = value.map_err(|error| error.to_string())?;
        let text = |key: &str| value[key].as_str().map(str::to_owned);
        let literal = object.get("command").and_then(|command| command.value()?.as_string_lit());
        let (Some(literal), Some(command)) = (literal, text("command").filter(|c| !c.is_empty()))
        else {
            let is_remote = ["url", "serverUrl", "httpUrl"].into_iter().find_map(text).is_some();
            return if is_remote { Ok(None) } else { Err("it needs a \"command\" string".into()) };
        };
        let word = |arg: &Value| arg.as_str().map_or_else(|| arg.to_string(), str::to_owned);
        let is_word = |arg: &Value| arg.is_string() || arg.is_number();
        let args = match value.get("args") {
            None => Vec::new(),
            Some(Value::Array(args)) if args.iter().all(is_word) => args.iter().map(word).collect(),
            Some(_) => return Err("its \"args\" must be an array of strings".into()),
        };
        let env = value["env"].as_object().into_iter().flatten();
        Ok(Some(Local {
            command,
            args,
            env: env.filter(|(_, value)| !value.is_null()).map(|(name, _)| name.clone()).collect(),
            env_file: text("envFile"),
            cwd: text("cwd"),
            has_args: value.get("args").is_some(),
            object: object.clone(),
            literal,
        }))
    }
}

impl Local {
    /// Changes the program alone.
    pub fn set_command(&self, program: &str) {
        self.literal.set_raw_value(Value::from(program).to_string());
    }

    /// Makes the entry `program WORDS... COMMAND ARGS...`. The new words share one line.
    pub fn wrap(&self, program: &str, words: &[String]) {
        let words = words.iter().map(|word| format!("{}, ", Value::from(word.as_str())));
        let words = words.collect::<String>() + &self.literal.raw_value();
        self.set_command(program);
        // The tree's own insertions would lay out the rest of the entry anew.
        let Some(args) = self.object.array_value("args") else {
            let space = self.literal.parent().map(|property| space_before(&property.into()));
            let (program, space) = (self.literal.raw_value(), space.unwrap_or_default());
            return self.literal.set_raw_value(format!("{program},{space}\"args\": [{words}]"));
        };
        match args.elements().first() {
            None => replace(args.append("".into()), words),
            Some(first) => {
                replace(first.clone(), format!("{words},{}{first}", space_before(first)))
            }
        }
    }

    /// Makes the argument at `index` the program, and drops those before it. `args` goes if
    /// nothing is left of it, unless it is to be kept.
    pub fn unwrap(&self, index: usize, keep_args: bool) {
        let Some(property) = self.object.get("args") else { return };
        let args = property.array_value_or_set();
        let elements = args.elements();
        self.literal.set_raw_value(elements[index].to_string());
        if index + 1 < elements.len() || args.children().iter().any(CstNode::is_comment) {
            elements.into_iter().take(index + 1).for_each(remove);
        } else if keep_args {
            property.set_value(Vec::<String>::new().into());
        } else {
            remove_property(property);
        }
    }
}

/// The line break and indentation before `node`, or else one space.
fn space_before(node: &CstNode) -> String {
    let spaces: Vec<_> = node.previous_siblings().take_while(is_space).collect();
    let spaces: String = spaces.iter().rev().map(CstNode::to_string).collect();
    if spaces.contains('\n') { spaces } else { " ".into() }
}

fn is_space(node: &CstNode) -> bool {
    node.is_whitespace() || node.is_newline()
}

/// Puts raw text in an element's place.
fn replace(element: CstNode, text: String) {
    let string = match element.as_number_lit() {
        Some(number) => return number.set_raw_value(text),
        None => element.as_string_lit(),
    };
    string.inspect(|string| string.set_raw_value(text));
}

/// Removes an element with its comma and the space after that, and leaves comments.
fn remove(element: CstNode) {
    if let Some(comma) = element.next_siblings().find(|node| !node.is_trivia())
        && comma.is_comma()
    {
        let spaces: Vec<_> = comma.next_siblings().take_while(is_space).collect();
        spaces.into_iter().chain([comma]).for_each(CstNode::remove);
    }
    replace(element, String::new());
}

/// Removes a property with the comma before it, and leaves a comment that follows it.
fn remove_property(property: CstObjectProp) {
    let before = property.previous_siblings().find(|node| !is_space(node));
    let Some(comma) = before.filter(CstNode::is_comma) else { return property.remove() };
    let spaces: Vec<_> = comma.next_siblings().take_while(is_space).collect();
    spaces.into_iter().chain([comma]).for_each(CstNode::remove);
    property.set_value("".into());
    for part in property.children() {
        if part.as_string_lit().is_some() { replace(part, String::new()) } else { part.remove() }
    }
}
