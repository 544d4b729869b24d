//! `${NAME}` in a value, which keeps secrets out of the file. `$${` is a plain `${`.

use anyhow::Context;

use crate::settings::trimmed;

pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn expand(text: &str, environment: Environment) -> anyhow::Result<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (name, after) = (after.split_once('}'))
            .filter(|(name, _)| is_variable_name(name))
            .context("write a variable as ${NAME}, and a plain ${ as $${")?;
        let value = environment(name).filter(|value| !trimmed(value).is_empty());
        expanded += trimmed(&value.with_context(|| format!("the variable {name} is not set"))?);
        rest = after;
    }
    Ok(expanded + rest)
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
