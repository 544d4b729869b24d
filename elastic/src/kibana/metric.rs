//! What a chart shows of each bucket, as Lens columns.

use std::ops::{Add, Div, Mul, Sub};

use serde_json::{Value, json};

use super::lens::column;

/// A figure of a bucket's documents, or arithmetic on such figures.
#[derive(Clone)]
pub enum Formula {
    /// A Lens operation, and its field.
    Of(&'static str, &'static str),
    Constant(f64),
    /// A TinyMath function, its sign, and its operands.
    Math(&'static str, char, Box<[Formula; 2]>),
}

pub const COUNT: Formula = Formula::Of("count", "___records___");

pub fn sum(field: &'static str) -> Formula {
    Formula::Of("sum", field)
}

pub fn average(field: &'static str) -> Formula {
    Formula::Of("average", field)
}

macro_rules! operators {
    ($($name:ident $method:ident $function:literal $sign:literal),*) => {$(
        impl $name for Formula {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self::Math($function, $sign, Box::new([self, other]))
            }
        }
    )*};
}

operators!(Add add "add" '+', Sub sub "subtract" '-', Mul mul "multiply" '*', Div div "divide" '/');

#[derive(Clone)]
pub struct Metric {
    label: &'static str,
    formula: Formula,
    format: Value,
}

impl Metric {
    pub fn number(label: &'static str, decimals: u8, formula: Formula) -> Self {
        Self { label, formula, format: json!({"id": "number", "params": {"decimals": decimals}}) }
    }

    pub fn share(label: &'static str, formula: Formula) -> Self {
        Self { label, formula, format: json!({"id": "percent", "params": {"decimals": 0}}) }
    }

    /// Total distance over total time.
    pub fn speed() -> Self {
        let factor = Formula::Constant(rtd_model::miles_per_hour(1.0, 1.0));
        Self::number("mph", 1, sum("meters") / sum("seconds") * factor)
    }

    /// The column `name`. Lens stores a formula beside the columns that it parses into.
    pub fn columns(&self, name: &str) -> Vec<(String, Value)> {
        if let Some(mut plain) = self.formula.column(self.label) {
            plain["params"]["format"] = self.format.clone();
            return vec![(name.into(), plain)];
        }
        let (text, mut parts) = (self.formula.text(), Vec::new());
        let mut tree = self.formula.tree(name, &mut parts);
        tree["location"] = json!({"min": 0, "max": text.len()});
        tree["text"] = json!(text);
        let mut math = column("Part of a formula", "math", None, json!({"tinymathAst": tree}));
        math["references"] = parts.iter().map(|(name, _)| name.as_str()).collect();
        let result = format!("{name}X{}", parts.len());
        let params = json!({"formula": text, "isFormulaBroken": false, "format": self.format});
        let mut formula = column(self.label, "formula", None, params);
        formula["references"] = json!([result]);
        [vec![(name.into(), formula)], parts, vec![(result, math)]].concat()
    }
}

impl Formula {
    /// `None` for arithmetic.
    pub fn column(&self, label: &str) -> Option<Value> {
        let Self::Of(operation, field) = self else { return None };
        Some(column(label, operation, Some(field), json!({"emptyAsNull": false})))
    }

    fn text(&self) -> String {
        let operand = |it: &Self| match it {
            Self::Math(..) => format!("({})", it.text()),
            _ => it.text(),
        };
        match self {
            Self::Of(operation, field) => format!("{operation}({field})"),
            Self::Constant(number) => number.to_string(),
            Self::Math(_, sign, both) => {
                format!("{} {sign} {}", operand(&both[0]), operand(&both[1]))
            }
        }
    }

    /// Adds a column to `parts` for each figure that it reads.
    fn tree(&self, name: &str, parts: &mut Vec<(String, Value)>) -> Value {
        match self {
            Self::Of(..) => {
                let part = format!("{name}X{}", parts.len());
                parts.extend(self.column("Part of a formula").map(|it| (part.clone(), it)));
                json!(part)
            }
            Self::Constant(number) => json!(number),
            Self::Math(function, _, both) => {
                let arguments = both.each_ref().map(|it| it.tree(name, parts));
                json!({"type": "function", "name": function, "args": arguments})
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lens parses the text again when the panel is edited.
    #[test]
    fn the_text_of_a_formula_keeps_its_order_of_operations() {
        let formula = sum("a") / (sum("b") + average("c")) - Formula::Constant(2.0);
        assert_eq!(formula.text(), "(sum(a) / (sum(b) + average(c))) - 2");
    }
}
