//! The range of each symbol, and what compiling has had to assume within those ranges.
//!
//! A question about sizes that the ranges do not settle is answered as at the largest sizes, and
//! that answer becomes a condition. A call that breaks one is compiled again, for narrower ranges.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::size::{Size, Symbol};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Condition {
    NotNegative(Size),
    Zero(Size),
    NotZero(Size),
}

impl Condition {
    pub(crate) fn holds(&self, values: &[i64]) -> bool {
        match self {
            Self::NotNegative(size) => size.at(values) >= 0,
            Self::Zero(size) => size.at(values) == 0,
            Self::NotZero(size) => size.at(values) != 0,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Symbols {
    names: Vec<String>,
    ranges: Vec<[i64; 2]>,
    largest: Vec<i64>,
    // Cells, so that a question can be asked while a type is borrowed.
    conditions: RefCell<BTreeSet<Condition>>,
    conflict: RefCell<Option<Size>>,
}

impl Symbols {
    /// A length from `least` to `most`, which is a number if those are one.
    pub(crate) fn add(&mut self, name: &str, [least, most]: [i64; 2]) -> Size {
        self.names.push(name.into());
        self.ranges.push([least, most]);
        self.largest.push(most);
        if least == most {
            least.into()
        } else {
            Symbol(self.names.len() - 1).into()
        }
    }

    pub(crate) fn ranges(&self) -> &[[i64; 2]] {
        &self.ranges
    }

    /// Each symbol's greatest value.
    pub(crate) fn largest(&self) -> &[i64] {
        &self.largest
    }

    pub(crate) fn name(&self, symbol: Symbol) -> &str {
        &self.names[symbol.0]
    }

    pub(crate) fn text(&self, size: &Size) -> String {
        size.text(&|symbol| self.name(symbol).into())
    }

    pub(crate) fn conditions(&self) -> Vec<Condition> {
        self.conditions.borrow().iter().cloned().collect()
    }

    /// The last difference that had to be zero and was not at the largest sizes.
    pub(crate) fn conflict(&self) -> Option<Size> {
        self.conflict.borrow().clone()
    }

    fn assume(&self, condition: Condition) {
        self.conditions.borrow_mut().insert(condition);
    }

    /// Whether the ranges, or one of the conditions so far, show that `a >= b`.
    pub(crate) fn always_at_least(&self, a: &Size, b: impl Into<Size>) -> bool {
        let (difference, is_never_negative) =
            (a - b, |size: &Size| size.bounds(&self.ranges)[0] >= 0);
        let follows = |condition: &Condition| matches!(condition, Condition::NotNegative(known) if is_never_negative(&(&difference - known)));
        is_never_negative(&difference)
            || (difference.fixed().is_none() && self.conditions.borrow().iter().any(follows))
    }

    pub(crate) fn at_least(&self, a: &Size, b: impl Into<Size>) -> bool {
        let difference = a - b;
        let holds = difference.at(&self.largest) >= 0;
        let needed = if holds {
            difference
        } else {
            difference * -1 - 1
        };
        if !self.always_at_least(&needed, 0) {
            self.assume(Condition::NotNegative(needed));
        }
        holds
    }

    pub(crate) fn equal(&self, a: &Size, b: impl Into<Size>) -> bool {
        let difference = a - b;
        let ([low, high], holds) = (
            difference.bounds(&self.ranges),
            difference.at(&self.largest) == 0,
        );
        if low < high && (low..=high).contains(&0) {
            self.assume(if holds {
                Condition::Zero
            } else {
                Condition::NotZero
            }(difference));
        }
        holds
    }

    /// [`equal`](Self::equal), where the model is invalid unless they are.
    pub(crate) fn agree(&self, a: &Size, b: &Size) -> bool {
        let holds = self.equal(a, b);
        if !holds {
            self.conflict.replace(Some(a - b));
        }
        holds
    }

    pub(crate) fn all_agree(&self, a: &[Size], b: &[Size]) -> bool {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.agree(a, b))
    }

    /// The value at the largest sizes, which it is from now on assumed to have.
    pub(crate) fn pin(&self, size: &Size) -> i64 {
        let value = size.at(&self.largest);
        self.equal(size, value);
        value
    }

    /// [`pin`](Self::pin) for a length.
    pub(crate) fn pin_length(&self, size: &Size) -> usize {
        usize::try_from(self.pin(size)).unwrap_or(0)
    }

    pub(crate) fn least(&self, a: &Size, b: impl Into<Size>) -> Size {
        let b = b.into();
        if self.always_at_least(a, &b) {
            b
        } else if self.always_at_least(&b, a) {
            a.clone()
        } else {
            Size::least(a.clone(), b)
        }
    }

    pub(crate) fn most(&self, a: &Size, b: impl Into<Size>) -> Size {
        let b = b.into();
        match self.least(a, &b) {
            least if least == *a => b,
            least if least == b => a.clone(),
            least => a + b - least,
        }
    }

    pub(crate) fn clamp(&self, size: &Size, low: impl Into<Size>, high: impl Into<Size>) -> Size {
        self.least(&self.most(size, low), high)
    }

    /// `a / b`, if nothing remains.
    pub(crate) fn divide(&self, a: &Size, b: &Size) -> Option<Size> {
        if let Some(quotient) = a.exact_div(b) {
            return Some(quotient);
        }
        let divisor = Some(self.pin(b)).filter(|&divisor| divisor > 0)?;
        let quotient = a.floor_div(divisor);
        self.equal(&(&quotient * divisor), a).then_some(quotient)
    }
}
