//! From text to [`Node`]s: aliases, merge keys and variables, within the limits.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
    sync::Arc,
};

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Tag};

use super::{
    Location, Mistake, limits,
    location::Source,
    node::{Content, Node},
    variables::Variables,
};

/// Reads the files of one load, which share one budget.
pub(super) struct Reader<'a> {
    variables: Option<&'a Variables>,
    spent: usize,
}

/// A list or map whose end has not been read yet.
struct Open {
    at: Location,
    anchor: usize,
    children: Vec<Node>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(variables: &'a Variables) -> Self {
        Self {
            variables: Some(variables),
            spent: 0,
        }
    }

    /// For another tool's files, in which `${NAME}` is only text.
    pub(super) fn literal() -> Self {
        Self {
            variables: None,
            spent: 0,
        }
    }

    /// The file's documents, without empty ones. There is at least one.
    pub(super) fn documents(&mut self, source: &Arc<Source>) -> Result<Vec<Node>, Mistake> {
        let mut documents = Vec::new();
        let mut open: Vec<Open> = Vec::new();
        let mut anchors: HashMap<usize, Node> = HashMap::new();
        for event in Parser::new_from_str(source.text()) {
            let (event, span) = event.map_err(|error| syntax_mistake(source, &error))?;
            let at = Location::new(source, span.byte_range().unwrap_or_default());
            let (node, anchor) = match event {
                Event::SequenceStart { anchor_id, tag, .. }
                | Event::MappingStart { anchor_id, tag, .. } => {
                    check_tag(tag.as_deref(), &at)?;
                    check_depth(open.len() + 1, &at)?;
                    self.spend(limits::VALUE_BYTES, &at)?;
                    open.push(Open {
                        at,
                        anchor: anchor_id,
                        children: Vec::new(),
                    });
                    continue;
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    let Some(closed) = open.pop() else { continue };
                    let anchor = closed.anchor;
                    (
                        closed.finish(matches!(event, Event::MappingEnd { .. })),
                        anchor,
                    )
                }
                Event::Scalar {
                    value,
                    style,
                    anchor_id,
                    tag,
                    ..
                } => {
                    check_tag(tag.as_deref(), &at)?;
                    let plain = tag.map_or(matches!(style, ScalarStyle::Plain { .. }), |tag| {
                        !tag.is_yaml_core_schema_tag("str")
                    });
                    (self.scalar(&value, plain, at)?, anchor_id)
                }
                Event::Alias { anchor_id, .. } => {
                    let node = anchors.get(&anchor_id).ok_or_else(|| {
                        Mistake::at(&at, "this alias is inside the value that it names")
                            .with_help("move it out of its anchor's value")
                    })?;
                    check_depth(open.len() + node.depth, &at)?;
                    self.spend(node.size, &at)?;
                    (node.clone(), 0)
                }
                _ => continue,
            };
            if anchor != 0 {
                anchors.insert(anchor, node.clone());
            }
            match open.last_mut() {
                Some(parent) => parent.children.push(node),
                None if matches!(node.content, Content::Null) => {}
                None => documents.push(node),
            }
        }
        if documents.is_empty() {
            // A file that a failed step left empty must not read as "nothing should exist".
            return Err(
                Mistake::at(&Location::new(source, 0..0), "this file is empty")
                    .with_help("remove it, or fill it in; `rehop init` writes a starter file"),
            );
        }
        Ok(documents)
    }

    fn scalar(&mut self, written: &str, plain: bool, at: Location) -> Result<Node, Mistake> {
        let room = limits::EXPANDED_BYTES.saturating_sub(self.spent);
        let mut size = limits::VALUE_BYTES;
        let content = if plain && matches!(written, "" | "~" | "null" | "Null" | "NULL") {
            Content::Null
        } else if let Some((message, help)) = typing_fault(written, plain, &at) {
            Content::Faulty(Rc::new((message.to_owned(), help.to_owned())))
        } else {
            match (self.variables).map_or(Ok(written.into()), |all| all.expand(written, room)) {
                Ok(text) => {
                    size += text.len();
                    if plain {
                        Content::Plain(text.into())
                    } else {
                        Content::Quoted(text.into())
                    }
                }
                Err(error) => Content::Faulty(Rc::new(error.explain())),
            }
        };
        self.spend(size, &at)?;
        Ok(Node {
            at,
            content,
            size,
            depth: 0,
        })
    }

    fn spend(&mut self, bytes: usize, at: &Location) -> Result<(), Mistake> {
        self.spent += bytes;
        if self.spent > limits::EXPANDED_BYTES {
            let message = format!(
                "with aliases and variables filled in, the topology passes the limit of {} MiB here",
                limits::EXPANDED_BYTES >> 20
            );
            return Err(Mistake::at(at, message).with_help("use fewer aliases of aliases"));
        }
        Ok(())
    }
}

impl Open {
    fn finish(self, is_map: bool) -> Node {
        let size =
            limits::VALUE_BYTES + self.children.iter().map(|child| child.size).sum::<usize>();
        let depth = 1 + self
            .children
            .iter()
            .map(|child| child.depth)
            .max()
            .unwrap_or(0);
        let content = if is_map {
            Content::Map(entries(self.children).into())
        } else {
            Content::List(self.children.into())
        };
        Node {
            at: self.at,
            content,
            size,
            depth,
        }
    }
}

/// Pairs keys with values, and adds what `<<` brings in unless the map has that key itself.
fn entries(children: Vec<Node>) -> Vec<(Node, Node)> {
    let mut own = Vec::with_capacity(children.len() / 2);
    let mut merged = Vec::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(mut value)) = (children.next(), children.next()) {
        if value.at.span().is_empty() && matches!(value.content, Content::Null) {
            value.at = key.at.clone();
        }
        let is_map = |node: &Node| matches!(node.content, Content::Map(_));
        match (&key.content, &value.content) {
            (Content::Plain(name), Content::Map(_)) if &**name == "<<" => merged.push(value),
            (Content::Plain(name), Content::List(maps))
                if &**name == "<<" && maps.iter().all(is_map) =>
            {
                merged.extend(maps.iter().cloned())
            }
            _ => own.push((key, value)),
        }
    }
    if !merged.is_empty() {
        let mut taken: HashSet<_> = own
            .iter()
            .map(|(key, _)| key.text().map(str::to_owned))
            .collect();
        for map in &merged {
            if let Content::Map(entries) = &map.content {
                let new = entries
                    .iter()
                    .filter(|(key, _)| taken.insert(key.text().map(str::to_owned)));
                own.extend(new.cloned());
            }
        }
    }
    own
}

/// What editors and chat programs do to text, which would silently become part of a name.
fn typing_fault(text: &str, plain: bool, at: &Location) -> Option<(&'static str, &'static str)> {
    const CURLY: [char; 5] = ['“', '”', '„', '‘', '’'];
    const UNSEEN: [char; 5] = ['\u{a0}', '\u{202f}', '\u{200b}', '\u{3000}', '\u{feff}'];
    let replaced = |text: &str| text.contains(char::REPLACEMENT_CHARACTER);
    if text.is_ascii() {
        None
    } else if replaced(text) && replaced(&at.file_text()[at.span()]) {
        Some(("this text is not UTF-8", "save the file as UTF-8"))
    } else if plain && text.starts_with(CURLY) && text.ends_with(CURLY) {
        Some((
            "these are typographic quotes, which YAML reads as part of the text",
            "use straight quotes",
        ))
    } else if plain && (text.starts_with(UNSEEN) || text.ends_with(UNSEEN)) {
        Some((
            "this text starts or ends with a no-break or zero-width space",
            "use ordinary spaces, or put the text in quotes if it is meant",
        ))
    } else {
        None
    }
}

fn check_tag(tag: Option<&Tag>, at: &Location) -> Result<(), Mistake> {
    match tag {
        Some(tag) if !tag.is_yaml_core_schema() => Err(Mistake::at(
            at,
            format!("the tag `{}` means nothing here", tag.original()),
        )
        .with_help(
            "put text that starts with `!` in quotes; to include a file, give it to rehop as well",
        )),
        _ => Ok(()),
    }
}

fn check_depth(depth: usize, at: &Location) -> Result<(), Mistake> {
    if depth > limits::DEPTH {
        return Err(too_deep(at));
    }
    Ok(())
}

fn too_deep(at: &Location) -> Mistake {
    Mistake::at(
        at,
        format!("lists and maps are nested more than {} deep", limits::DEPTH),
    )
    .with_help("flatten this value")
}

fn syntax_mistake(source: &Arc<Source>, error: &ScanError) -> Mistake {
    let offset = error.marker().byte_offset().unwrap_or_default();
    let at = Location::new(source, offset..offset + 1);
    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        return too_deep(&at);
    }
    let line = source.text().lines().nth(at.line() - 1).unwrap_or_default();
    let help = if ["<<<<<<<", "=======", ">>>>>>>"]
        .iter()
        .any(|mark| source.text().lines().any(|line| line.starts_with(mark)))
    {
        "the file holds an unresolved merge conflict"
    } else if line.trim_start_matches(' ').starts_with('\t') {
        "indent with spaces, not tabs"
    } else if line.starts_with("```") {
        "remove the Markdown fence around the file"
    } else if source
        .text()
        .lines()
        .skip(at.line().saturating_sub(2))
        .take(2)
        .any(|line| line.contains('\u{a0}'))
    {
        "there is a no-break space in this line or the one above; use ordinary spaces"
    } else if line.contains(|c: char| c.is_control() && c != '\t') {
        "this line has a control character; remove it"
    } else if line.contains("${") {
        "inside `{ }` or `[ ]`, put a variable in quotes: \"${NAME}\""
    } else if line.contains(['*', '#', '@', '%', '`']) {
        "put text that starts with `*`, `#`, `@` or `%` in quotes, as in `key: \"*.created\"`"
    } else {
        "check the indentation, quotes and brackets here and just above"
    };
    Mistake::at(&at, format!("this is not valid YAML: {}", error.info())).with_help(help)
}
