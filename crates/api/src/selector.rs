//! Label selectors, both as objects and in the syntax of `kubectl -l`.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{json::is_default, meta::StringMap, schema_attributes::nullable, syntax};

/// The most keys and values in one selector. There is a limit because each of them is tried on
/// every server that changes.
const MAX_TERMS: usize = 4096;

/// Conditions that a set of labels must all meet. An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    /// Labels that must have exactly these values, as in `agones.dev/fleet: arena`.
    #[serde(skip_serializing_if = "is_default")]
    pub match_labels: StringMap,
    /// Further conditions on labels, which must all hold.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(transform = nullable)]
    pub match_expressions: Vec<Expression>,
}

/// A condition on one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Expression {
    /// The label's key.
    pub key: String,
    /// How the label is tested.
    pub operator: Operator,
    /// The values for `In` and `NotIn`. The other operators take none.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(transform = nullable)]
    pub values: Vec<String>,
}

/// How an [`Expression`] tests its label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    /// The label has one of the values.
    In,
    /// The label is absent, or has none of the values.
    NotIn,
    /// The label is present.
    Exists,
    /// The label is absent.
    DoesNotExist,
}

/// What is wrong with a selector.
#[derive(Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages describe the variants")]
pub enum InvalidSelector {
    #[error("{term:?}")]
    MalformedTerm { term: String },
    #[error("a selector may have at most {MAX_TERMS} keys and values")]
    TooManyTerms,
    #[error("key {key:?}: {rule}")]
    BadKey { key: String, rule: &'static str },
    #[error("value {value:?}: {rule}")]
    BadValue { value: String, rule: &'static str },
    #[error("key {key:?}: {operator:?} needs at least one value")]
    MissingValues { key: String, operator: Operator },
    #[error("key {key:?}: {operator:?} takes no values")]
    UnexpectedValues { key: String, operator: Operator },
}

/// Why text in the `-l` syntax cannot be parsed.
#[derive(Debug, thiserror::Error)]
#[error("unable to parse the label selector: {0}")]
pub struct SelectorError(InvalidSelector);

impl LabelSelector {
    /// Returns whether `labels` meet every condition.
    pub fn matches(&self, labels: &StringMap) -> bool {
        self.matches_with(|key| labels.get(key).map(String::as_str))
    }

    /// Like [`Self::matches`], for labels whose values `label` looks up by their keys.
    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels
            .iter()
            .all(|(key, value)| label(key) == Some(value))
            && self
                .match_expressions
                .iter()
                .all(|expression| expression.matches(label(&expression.key)))
    }

    /// Returns the first thing that is wrong with the selector.
    pub fn validation_error(&self) -> Option<InvalidSelector> {
        if self.keys().count() + self.values().count() > MAX_TERMS {
            return Some(InvalidSelector::TooManyTerms);
        }
        for key in self.keys() {
            if let Some(rule) = syntax::label_key_error(key) {
                return Some(InvalidSelector::BadKey {
                    key: key.clone(),
                    rule,
                });
            }
        }
        for value in self.values() {
            if let Some(rule) = syntax::label_value_error(value) {
                return Some(InvalidSelector::BadValue {
                    value: value.clone(),
                    rule,
                });
            }
        }
        self.match_expressions
            .iter()
            .find_map(Expression::operator_error)
    }

    fn keys(&self) -> impl Iterator<Item = &String> {
        let in_expressions = self
            .match_expressions
            .iter()
            .map(|expression| &expression.key);
        self.match_labels.keys().chain(in_expressions)
    }

    fn values(&self) -> impl Iterator<Item = &String> {
        let in_expressions = self
            .match_expressions
            .iter()
            .flat_map(|expression| &expression.values);
        self.match_labels.values().chain(in_expressions)
    }

    /// Adds a condition. An equality goes into `match_labels`, unless its key is there already.
    fn push(&mut self, expression: Expression) {
        if expression.operator == Operator::In
            && let [value] = expression.values.as_slice()
            && !self.match_labels.contains_key(&expression.key)
        {
            self.match_labels.insert(expression.key, value.clone());
        } else {
            self.match_expressions.push(expression);
        }
    }
}

impl FromStr for LabelSelector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let mut selector = Self::default();
        for term in split_terms(text) {
            let Some(expression) = Expression::parse(term) else {
                return Err(SelectorError(InvalidSelector::MalformedTerm {
                    term: term.into(),
                }));
            };
            selector.push(expression);
        }

        match selector.validation_error() {
            Some(error) => Err(SelectorError(error)),
            None => Ok(selector),
        }
    }
}

/// Splits `text` at each comma that is not in parentheses.
fn split_terms(text: &str) -> impl Iterator<Item = &str> {
    let mut in_parentheses = false;
    let is_separator = move |c| {
        match c {
            '(' => in_parentheses = true,
            ')' => in_parentheses = false,
            _ => {}
        }
        c == ',' && !in_parentheses
    };
    text.split(is_separator)
        .map(str::trim)
        .filter(|term| !term.is_empty())
}

impl Expression {
    fn new<'a>(key: &str, operator: Operator, values: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            key: key.trim().into(),
            operator,
            values: values
                .into_iter()
                .map(|value| value.trim().into())
                .collect(),
        }
    }

    /// Parses one term, such as `a=b`, `!a` or `a in (b, c)`.
    fn parse(term: &str) -> Option<Self> {
        if let Some((head, list)) = term.split_once('(') {
            let values = list.strip_suffix(')')?.split(',');
            return match head.trim_end().rsplit_once(' ')? {
                (key, "in") => Some(Self::new(key, Operator::In, values)),
                (key, "notin") => Some(Self::new(key, Operator::NotIn, values)),
                _ => None,
            };
        }

        let expression = if let Some((key, value)) = term.split_once("!=") {
            Self::new(key, Operator::NotIn, [value])
        } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
            Self::new(key, Operator::In, [value])
        } else if let Some(key) = term.strip_prefix('!') {
            Self::new(key, Operator::DoesNotExist, [])
        } else {
            Self::new(term, Operator::Exists, [])
        };
        Some(expression)
    }

    fn matches(&self, value: Option<&str>) -> bool {
        let is_listed = |value| self.values.iter().any(|listed| listed == value);
        match self.operator {
            Operator::In => value.is_some_and(is_listed),
            Operator::NotIn => !value.is_some_and(is_listed),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }

    fn operator_error(&self) -> Option<InvalidSelector> {
        let operator = self.operator;
        match operator {
            Operator::In | Operator::NotIn if self.values.is_empty() => {
                Some(InvalidSelector::MissingValues {
                    key: self.key.clone(),
                    operator,
                })
            }
            Operator::Exists | Operator::DoesNotExist if !self.values.is_empty() => {
                Some(InvalidSelector::UnexpectedValues {
                    key: self.key.clone(),
                    operator,
                })
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_of_the_text_syntax_works() {
        let labels = StringMap::from([
            ("map".into(), "pier".into()),
            ("a.dev/tier".into(), String::new()),
        ]);
        for (text, expected) in [
            ("", true),
            ("map=pier", true),
            ("map == pier, a.dev/tier", true),
            ("map=pier,map=dune", false),
            ("map!=pier", false),
            ("mode!=duel", true),
            ("map in (dune, pier),!mode", true),
            ("map notin (dune,pier)", false),
            ("a.dev/tier=", true),
            ("mode", false),
        ] {
            assert_eq!(
                text.parse::<LabelSelector>().unwrap().matches(&labels),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn malformed_text_is_refused() {
        for text in [
            "map in (pier",
            "map of (pier)",
            "two words=x",
            "map=two words",
            "=x",
        ] {
            assert!(text.parse::<LabelSelector>().is_err(), "{text}");
        }
    }
}
