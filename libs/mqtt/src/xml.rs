//! Reads rules from the `config.xml` of the FFI02 priority broker. Its other settings are skipped,
//! but nothing inside the rule list is: a misspelt rule must not vanish.

use std::fmt::Display;
use std::str::FromStr;

use roxmltree::{Document, Node};

use crate::{Rule, Rules};

/// Every message is compared with every rule.
const MAX_RULES: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum XmlError {
    #[error("it is not valid XML: {0}")]
    Syntax(String),
    #[error("line {line}: {problem}")]
    Content { line: u32, problem: String },
}

impl Rules {
    pub fn from_xml(text: &str) -> Result<Self, XmlError> {
        let text = declaration_first(text);
        let document = Document::parse(&text).map_err(|it| XmlError::Syntax(it.to_string()))?;
        let root = document.root_element();
        if !is_named(root, "hivemq") {
            return Err(fault(root, "the outermost element must be <hivemq>"));
        }
        let Some(list) = child(root, "priorities")? else { return Ok(Self::from_iter([])) };
        allow_only(list, &["priority"])?;
        let rules = || list.children().filter(Node::is_element);
        if let Some(extra) = rules().nth(MAX_RULES) {
            return Err(fault(extra, format_args!("the limit is {MAX_RULES} rules")));
        }
        rules().map(rule).collect()
    }
}

/// XML allows no space before its declaration. It moves behind it, so that lines keep their numbers.
fn declaration_first(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}');
    let (space, rest) = text.split_at(text.len() - text.trim_ascii_start().len());
    match rest.split_once("?>").filter(|_| rest.starts_with("<?xml")) {
        Some((declaration, rest)) => format!("{declaration}?>{space}{rest}"),
        None => text.to_owned(),
    }
}

fn rule(node: Node) -> Result<Rule, XmlError> {
    allow_only(node, &["filter", "priority", "priority-class"])?;
    let missing = |name| fault(node, format_args!("the rule has no <{name}>"));
    Ok(Rule {
        filter: value(node, "filter")?.ok_or_else(|| missing("filter"))?,
        class: value(node, "priority-class")?.ok_or_else(|| missing("priority-class"))?,
        number: value(node, "priority")?.unwrap_or(0),
    })
}

fn value<T: FromStr<Err: Display>>(parent: Node, name: &str) -> Result<Option<T>, XmlError> {
    let Some(node) = child(parent, name)? else { return Ok(None) };
    allow_only(node, &[])?;
    let text: String = node.children().filter(Node::is_text).filter_map(|it| it.text()).collect();
    let text = text.trim();
    let refuse = |cause| fault(node, format_args!("<{name}> is \"{text:.80}\": {cause}"));
    text.parse().map(Some).map_err(refuse)
}

fn child<'a, 't>(parent: Node<'a, 't>, wanted: &str) -> Result<Option<Node<'a, 't>>, XmlError> {
    let mut found = parent.children().filter(|node| is_named(*node, wanted));
    match (found.next(), found.next()) {
        (_, Some(second)) => Err(fault(second, format_args!("<{wanted}> is given twice"))),
        (first, None) => Ok(first),
    }
}

fn allow_only(parent: Node, names: &[&str]) -> Result<(), XmlError> {
    let is_known = |node: &Node| names.iter().any(|known| is_named(*node, known));
    let stranger = parent.children().find(|it| it.is_element() && !is_known(it));
    stranger.map_or(Ok(()), |node| {
        Err(fault(node, format_args!("<{}> does not belong in <{}>", name(node), name(parent))))
    })
}

/// In any letter case, since a `<Priorities>` would otherwise be skipped as another setting.
fn is_named(node: Node, wanted: &str) -> bool {
    name(node).eq_ignore_ascii_case(wanted)
}

fn name<'t>(node: Node<'_, 't>) -> &'t str {
    node.tag_name().name()
}

fn fault(node: Node, problem: impl Display) -> XmlError {
    let line = node.document().text_pos_at(node.range().start).row;
    XmlError::Content { line, problem: problem.to_string() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Class;

    fn file(rule: &str) -> String {
        format!("<hivemq><priorities>\n<priority>{rule}</priority></priorities></hivemq>")
    }

    #[test]
    fn other_settings_comments_and_spacing_make_no_difference() {
        let text = "\u{feff}<?xml version='1.0'?>\r\n<hivemq xmlns='urn:x'>\r\n\
            <listeners><priority>1</priority></listeners><priorities><!-- alarms -->\
            <priority><priority-class> flash </priority-class><priority>\r\n-7</priority>\
            <filter> a/<!-- any -->+/&amp; </filter></priority>\
            <priority><filter>#</filter><priority-class>ROUTINE</priority-class></priority>\
            </priorities></hivemq>";
        let expected = [("a/+/&", Class::Flash, -7), ("#", Class::Routine, 0)]
            .map(|(filter, class, number)| Rule { filter: filter.parse().unwrap(), class, number });
        assert_eq!(Rules::from_xml(text).unwrap().list(), expected);
        assert_eq!(Rules::from_xml("<hivemq/>").unwrap().list(), []);
    }

    #[test]
    fn letter_case_and_space_before_the_declaration_make_no_difference() {
        let clean = file("<filter>A</filter><priority-class>FLASH</priority-class>");
        let indented = |text: &str| format!("\u{feff}\r\n  <?xml version='1.0'?>{text}");
        for saved in [indented(&clean), clean.to_uppercase(), clean.replace("prioriti", "Prioriti")]
        {
            assert_eq!(Rules::from_xml(&saved).unwrap(), Rules::from_xml(&clean).unwrap());
        }
        let error = Rules::from_xml(&indented(&file(""))).unwrap_err().to_string();
        assert!(error.starts_with("line 3: "), "{error}");
    }

    #[test]
    fn a_bad_rule_is_refused_with_its_line_and_cause() {
        let class = "<priority-class>FLASH</priority-class>";
        for (rule, cause) in [
            (class.to_owned(), "no <filter>"),
            ("<filter>a</filter>".into(), "no <priority-class>"),
            ("<filter>a</filter><priority-class>NOW</priority-class>".into(), "\"NOW\""),
            (format!("<filter>a/#/b</filter>{class}"), "topic filter"),
            (format!("<filter>a</filter><filter>b</filter>{class}"), "twice"),
            (format!("<filter>a</filter>{class}<priority>2147483648</priority>"), "too large"),
            (format!("<filter>a</filter>{class}<priorty>1</priorty>"), "<priorty>"),
        ] {
            let error = Rules::from_xml(&file(&rule)).unwrap_err().to_string();
            assert!(error.starts_with("line 2: ") && error.contains(cause), "{error}");
        }
        assert!(Rules::from_xml("<priorities/>").is_err());
        assert!(Rules::from_xml("<!DOCTYPE a [<!ENTITY b 'c'>]><hivemq>&b;</hivemq>").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_rule_reads_back_and_a_cut_file_is_refused(
            filter in "([a-cé+]/){0,3}[a#]", class in 0..4_usize, number: i32, cut in 0.0..1.0,
        ) {
            let class = Class::ALL[class];
            let text = file(&format!(
                "<filter>{filter}</filter><priority>{number}</priority>\
                 <priority-class>{class}</priority-class>"
            ));
            let expected = Rules::from_iter([Rule { filter: filter.parse()?, class, number }]);
            prop_assert_eq!(Rules::from_xml(&text)?, expected);
            let end = text.floor_char_boundary((text.len() as f64 * cut) as usize);
            prop_assert!(Rules::from_xml(&text[..end]).is_err());
        }
    }
}
