//! Comparisons, logic and choice.

use super::check;
use super::definition::Accepts::Int;
use super::definition::{Definition, define, one};
use crate::formula::Rule;
use crate::ir::invalid;

macro_rules! pair {
    ($name:ident) => {
        define(stringify!($name), 2, &[], |b, site| {
            one(b.combine(Rule::$name, site.input(0)?, site.input(1)?))
        })
    };
}

pub(super) const DEFINITIONS: &[Definition] = &[
    pair!(Equal),
    pair!(Less),
    pair!(LessOrEqual),
    pair!(Greater),
    pair!(GreaterOrEqual),
    pair!(And),
    pair!(Or),
    pair!(Xor),
    define("Not", 1, &[], |b, site| {
        one(b.combine_with(Rule::Xor, site.input(0)?, 1.0))
    }),
    define("Where", 3, &[], |b, s| {
        one(b.select(s.input(0)?, s.input(1)?, s.input(2)?))
    }),
    define("IsNaN", 1, &[], |b, site| {
        let is_number = b.combine(Rule::Equal, site.input(0)?, site.input(0)?)?;
        one(b.combine_with(Rule::Xor, is_number, 1.0))
    }),
    define(
        "IsInf",
        1,
        &[
            Int("detect_negative", &[0, 1]),
            Int("detect_positive", &[0, 1]),
        ],
        |b, site| {
            let x = site.input(0)?;
            if !b.element(x).is_float() {
                return Err(invalid!("its input has type {}", b.element(x)));
            }
            let mut is = |name, infinity| {
                b.combine_with(
                    Rule::Equal,
                    x,
                    if check::flag(site, name, true)? {
                        infinity
                    } else {
                        f64::NAN
                    },
                )
            };
            let (low, high) = (
                is("detect_negative", f64::NEG_INFINITY)?,
                is("detect_positive", f64::INFINITY)?,
            );
            one(b.combine(Rule::Or, low, high))
        },
    ),
];
