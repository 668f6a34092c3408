//! Mermaid and DOT. Names come from strangers, so they only ever stand inside escaped labels.

use std::fmt::Write;

use rehop_core::text::escape;

use super::{Graph, Shape};

impl Graph {
    /// A Mermaid flowchart, which GitHub and GitLab draw in Markdown.
    pub fn to_mermaid(&self) -> String {
        let mut out = String::from("flowchart LR\n");
        let framed = self.vhosts.len() > 1;
        for (v, vhost) in self.vhosts.iter().enumerate() {
            if framed {
                let _ = writeln!(
                    out,
                    "  subgraph v{v}[{}]",
                    mermaid_label(std::slice::from_ref(&vhost.name))
                );
            }
            for (id, node) in vhost.nodes.iter().enumerate() {
                let (open, close) = match node.shape {
                    Shape::Exchange => ("{{", "}}"),
                    Shape::Queue => ("[", "]"),
                    Shape::Timer => ("([", "])"),
                };
                let _ = writeln!(
                    out,
                    "  v{v}n{id}{open}{}{close}",
                    mermaid_label(&node.lines)
                );
            }
            for link in &vhost.links {
                let mut arrow = String::from(if link.dashed { "-.->" } else { "-->" });
                if !link.lines.is_empty() {
                    let _ = write!(arrow, "|{}|", mermaid_label(&link.lines));
                }
                let _ = writeln!(out, "  v{v}n{} {arrow} v{v}n{}", link.from, link.to);
            }
            out.extend(framed.then_some("  end\n"));
        }
        out
    }

    /// A Graphviz digraph.
    pub fn to_dot(&self) -> String {
        let mut out = String::from("digraph topology {\n  rankdir=LR\n");
        let framed = self.vhosts.len() > 1;
        for (v, vhost) in self.vhosts.iter().enumerate() {
            if framed {
                let label = dot_label(std::slice::from_ref(&vhost.name));
                let _ = writeln!(out, "  subgraph cluster_{v} {{\n  label={label}");
            }
            for (id, node) in vhost.nodes.iter().enumerate() {
                let shape = match node.shape {
                    Shape::Exchange => "hexagon",
                    Shape::Queue => "box",
                    Shape::Timer => "ellipse",
                };
                let _ = writeln!(
                    out,
                    "  v{v}n{id} [shape={shape}, label={}]",
                    dot_label(&node.lines)
                );
            }
            for link in &vhost.links {
                let (style, label) = (
                    if link.dashed { "dashed" } else { "solid" },
                    dot_label(&link.lines),
                );
                let _ = writeln!(
                    out,
                    "  v{v}n{} -> v{v}n{} [style={style}, label={label}]",
                    link.from, link.to
                );
            }
            out.extend(framed.then_some("  }\n"));
        }
        out + "}\n"
    }
}

/// Mermaid reads HTML and Markdown in labels, so all but harmless characters become its codes.
fn mermaid_label(lines: &[String]) -> String {
    label(lines, "<br>", |c, out| match c {
        _ if c.is_alphanumeric() || " .,-=()/".contains(c) => out.push(c),
        _ => out.push_str(&format!("#{};", u32::from(c))),
    })
}

fn dot_label(lines: &[String]) -> String {
    label(lines, "\\n", |c, out| match c {
        '"' | '\\' => out.extend(['\\', c]),
        '&' => out.push_str("&amp;"),
        _ => out.push(c),
    })
}

fn label(lines: &[String], line_break: &str, put: fn(char, &mut String)) -> String {
    let mut out = String::from('"');
    for (index, line) in lines.iter().enumerate() {
        out.extend((index > 0).then_some(line_break));
        escape(line).chars().for_each(|c| put(c, &mut out));
    }
    out + "\""
}
