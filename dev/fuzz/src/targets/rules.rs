//! A file of priority rules, and the choice among them.

use rtd_mqtt::Rules;

use super::as_on_windows;

pub fn run(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let Ok(rules) = Rules::from_xml(text) else { return };
    if !text.contains(['\r', '\u{feff}']) {
        let saved = as_on_windows(&format!(" \n{text}"));
        assert_eq!(Rules::from_xml(&saved).expect("the same rules are read"), rules);
    }
    for rule in rules.list().iter().take(20) {
        let topic = rule.filter.as_str().replace(['+', '#'], "x");
        assert!(rule.filter.matches(&topic), "{} misses {topic}", rule.filter);
        let winner = rules.winner(&topic).expect("one of the matching rules wins");
        assert!(winner.filter.matches(&topic));
        assert_eq!(rules.lane(&topic).class(), Some(winner.class));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let rule = |filter: &str, class| {
        format!(
            "<priority><filter>{filter}</filter><priority>-7</priority>\n\
             <priority-class>{class}</priority-class></priority>\n"
        )
    };
    let rules =
        [rule("a/+/&amp;", "FLASH"), rule("a/#", "routine"), rule("$SYS/<!---->+", "PRIORITY")];
    let list = format!("<priorities>\n{}</priorities>", rules.concat());
    vec![format!("<?xml version='1.0'?>\n<hivemq xmlns='urn:x'><mqtt/>{list}</hivemq>").into()]
}
