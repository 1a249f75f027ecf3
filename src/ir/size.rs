//! Lengths that depend on the inputs' sizes: polynomials in a canonical form, so that equal
//! expressions are usually equal values of this type.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Add, Mul, Sub};
use std::sync::Arc;

/// A length that each call chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Symbol(pub(crate) usize);

/// An integer expression. Its arithmetic saturates.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Size {
    constant: i64,
    /// Sorted, with no zero coefficient; `None` in place of an empty list.
    terms: Option<Arc<[(Factors, i64)]>>,
}

/// Sorted.
type Factors = Vec<Atom>;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Atom {
    Symbol(Symbol),
    /// Rounded down; the divisor is above one.
    Quotient(Size, i64),
    Least(Size, Size),
}

impl Size {
    pub(crate) const ZERO: Self = Self {
        constant: 0,
        terms: None,
    };
    pub(crate) const ONE: Self = Self {
        constant: 1,
        terms: None,
    };

    fn of_terms(terms: impl IntoIterator<Item = (Factors, i64)>) -> Self {
        let mut sums = BTreeMap::<Factors, i64>::new();
        for (factors, coefficient) in terms {
            let sum = sums.entry(factors).or_default();
            *sum = sum.saturating_add(coefficient);
        }
        let constant = sums.remove(&[][..]).unwrap_or(0);
        let terms: Arc<[_]> = sums.into_iter().filter(|&(_, sum)| sum != 0).collect();
        Self {
            constant,
            terms: Some(terms).filter(|terms| !terms.is_empty()),
        }
    }

    fn of_atom(atom: Atom) -> Self {
        Self::of_terms([(vec![atom], 1)])
    }

    fn terms(&self) -> &[(Factors, i64)] {
        self.terms.as_deref().unwrap_or_default()
    }

    /// With the constant as a term of no factors.
    fn all_terms(&self) -> impl Iterator<Item = (Factors, i64)> + '_ {
        let constant = (self.constant != 0).then_some((Vec::new(), self.constant));
        self.terms().iter().cloned().chain(constant)
    }

    pub(crate) fn fixed(&self) -> Option<i64> {
        self.terms.is_none().then_some(self.constant)
    }

    /// Whether it is this number at every size.
    pub(crate) fn is(&self, number: i64) -> bool {
        self.fixed() == Some(number)
    }

    pub(crate) fn as_symbol(&self) -> Option<Symbol> {
        match self.terms() {
            [(factors, 1)] if self.constant == 0 => match factors[..] {
                [Atom::Symbol(symbol)] => Some(symbol),
                _ => None,
            },
            _ => None,
        }
    }

    /// Its value when each symbol has the value at its index.
    pub(crate) fn at(&self, values: &[i64]) -> i64 {
        self.terms()
            .iter()
            .fold(self.constant, |sum, (factors, coefficient)| {
                let factors = factors.iter().map(|atom| match atom {
                    Atom::Symbol(symbol) => values[symbol.0],
                    Atom::Quotient(size, divisor) => size.at(values).div_euclid(*divisor),
                    Atom::Least(a, b) => a.at(values).min(b.at(values)),
                });
                sum.saturating_add(factors.fold(*coefficient, i64::saturating_mul))
            })
    }

    /// [`at`](Self::at), for a size that is known not to be negative.
    pub(crate) fn length(&self, values: &[i64]) -> usize {
        usize::try_from(self.at(values)).unwrap_or(0)
    }

    /// Bounds on its value, which may be loose, given each symbol's.
    pub(super) fn bounds(&self, ranges: &[[i64; 2]]) -> [i64; 2] {
        self.terms()
            .iter()
            .fold([self.constant; 2], |sum, (factors, coefficient)| {
                let term = factors.iter().fold([*coefficient; 2], |[a, b], atom| {
                    let [c, d] = match atom {
                        Atom::Symbol(symbol) => ranges[symbol.0],
                        Atom::Quotient(size, divisor) => {
                            size.bounds(ranges).map(|end| end.div_euclid(*divisor))
                        }
                        Atom::Least(a, b) => {
                            let (a, b) = (a.bounds(ranges), b.bounds(ranges));
                            [a[0].min(b[0]), a[1].min(b[1])]
                        }
                    };
                    let mut corners =
                        [(a, c), (a, d), (b, c), (b, d)].map(|(x, y)| x.saturating_mul(y));
                    corners.sort_unstable();
                    [corners[0], corners[3]]
                });
                [0, 1].map(|end| sum[end].saturating_add(term[end]))
            })
    }

    /// Each mention of a symbol.
    pub(crate) fn symbols(&self) -> Vec<Symbol> {
        let atoms = self.terms().iter().flat_map(|(factors, _)| factors);
        let symbols = atoms.flat_map(|atom| match atom {
            Atom::Symbol(symbol) => vec![*symbol],
            Atom::Quotient(size, _) => size.symbols(),
            Atom::Least(a, b) => [a.symbols(), b.symbols()].concat(),
        });
        symbols.collect()
    }

    pub(crate) fn mentions(&self, symbol: Symbol) -> bool {
        self.symbols().contains(&symbol)
    }

    /// The same with each symbol replaced, and each minimum by what `least` makes of it.
    pub(crate) fn rewritten(
        &self,
        symbol: &dyn Fn(Symbol) -> Self,
        least: &dyn Fn(Self, Self) -> Self,
    ) -> Self {
        self.terms()
            .iter()
            .fold(self.constant.into(), |sum: Self, (factors, coefficient)| {
                let factors = factors.iter().map(|atom| match atom {
                    Atom::Symbol(own) => symbol(*own),
                    Atom::Quotient(size, divisor) => {
                        size.rewritten(symbol, least).floor_div(*divisor)
                    }
                    Atom::Least(a, b) => {
                        least(a.rewritten(symbol, least), b.rewritten(symbol, least))
                    }
                });
                sum + factors.fold(Self::from(*coefficient), |product, factor| product * factor)
            })
    }

    /// The smaller, where nothing is known of which that is.
    pub(crate) fn least(a: Self, b: Self) -> Self {
        match (a.fixed(), b.fixed()) {
            (Some(a), Some(b)) => a.min(b).into(),
            _ => Self::of_atom(Atom::Least(a.clone().min(b.clone()), a.max(b))),
        }
    }

    /// Rounded down. `divisor` is positive.
    pub(crate) fn floor_div(&self, divisor: i64) -> Self {
        let (whole, rest): (Vec<_>, Vec<_>) = self
            .terms()
            .iter()
            .cloned()
            .partition(|(_, coefficient)| coefficient % divisor == 0);
        let divided = |terms: Vec<(Factors, i64)>, by: i64| {
            Self::of_terms(
                terms
                    .into_iter()
                    .map(|(factors, coefficient)| (factors, coefficient / by)),
            )
        };
        let (whole, remainder) = (
            divided(whole, divisor) + self.constant.div_euclid(divisor),
            self.constant.rem_euclid(divisor),
        );
        match &rest[..] {
            [] => return whole,
            [(factors, 1)] => {
                if let [Atom::Quotient(inner, first)] = &factors[..]
                    && let Some(both) = first.checked_mul(divisor)
                {
                    return whole + (inner + remainder * first).floor_div(both);
                }
            }
            _ => {}
        }
        let common = rest.iter().fold(divisor, |common, (_, coefficient)| {
            gcd(common, coefficient % common)
        });
        whole
            + Self::of_atom(Atom::Quotient(
                divided(rest, common) + remainder / common,
                divisor / common,
            ))
    }

    /// The quotient, if `divisor` divides this as polynomials do.
    pub(crate) fn exact_div(&self, divisor: &Self) -> Option<Self> {
        let leading = |size: &Self| {
            size.all_terms()
                .max_by(|a, b| (a.0.len(), &a.0).cmp(&(b.0.len(), &b.0)))
        };
        let (below, scale) = leading(divisor)?;
        let (mut rest, mut quotient) = (self.clone(), Self::ZERO);
        // The count only stops what saturation would keep from ending.
        for _ in 0..1024 {
            let Some((mut factors, coefficient)) = leading(&rest) else {
                return Some(quotient);
            };
            for atom in &below {
                factors.remove(factors.iter().position(|own| own == atom)?);
            }
            if coefficient.checked_rem(scale)? != 0 {
                return None;
            }
            let term = Self::of_terms([(factors, coefficient / scale)]);
            (rest, quotient) = (rest - &term * divisor, quotient + term);
        }
        None
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

impl From<i64> for Size {
    fn from(constant: i64) -> Self {
        Self {
            constant,
            terms: None,
        }
    }
}

impl From<i32> for Size {
    fn from(number: i32) -> Self {
        i64::from(number).into()
    }
}

impl From<usize> for Size {
    fn from(length: usize) -> Self {
        i64::try_from(length).unwrap_or(i64::MAX).into()
    }
}

impl From<Symbol> for Size {
    fn from(symbol: Symbol) -> Self {
        Self::of_atom(Atom::Symbol(symbol))
    }
}

impl From<&Size> for Size {
    fn from(size: &Size) -> Self {
        size.clone()
    }
}

macro_rules! operator {
    ($trait:ident::$method:ident, $on_numbers:ident, |$a:ident, $b:ident| $terms:expr) => {
        impl<R: Into<Size>> $trait<R> for &Size {
            type Output = Size;

            fn $method(self, other: R) -> Size {
                let ($a, $b) = (self, &other.into());
                match ($a.fixed(), $b.fixed()) {
                    (Some(a), Some(b)) => a.$on_numbers(b).into(),
                    _ => Size::of_terms($terms),
                }
            }
        }

        impl<R: Into<Size>> $trait<R> for Size {
            type Output = Size;

            fn $method(self, other: R) -> Size {
                (&self).$method(other)
            }
        }
    };
}

operator!(Add::add, saturating_add, |a, b| a
    .all_terms()
    .chain(b.all_terms()));
operator!(Sub::sub, saturating_sub, |a, b| {
    let negated = b
        .all_terms()
        .map(|(factors, coefficient)| (factors, coefficient.saturating_neg()));
    a.all_terms().chain(negated)
});
operator!(Mul::mul, saturating_mul, |a, b| a.all_terms().flat_map(
    |(own, scale)| {
        b.all_terms().map(move |(mut factors, coefficient)| {
            factors.extend_from_slice(&own);
            factors.sort_unstable();
            (factors, coefficient.saturating_mul(scale))
        })
    }
));

impl Size {
    /// As text, with each symbol called by the name at its index.
    pub(crate) fn text(&self, name: &dyn Fn(Symbol) -> String) -> String {
        let terms = self.all_terms().map(|(factors, coefficient)| {
            let factors = factors.iter().map(|atom| match atom {
                Atom::Symbol(symbol) => name(*symbol),
                Atom::Quotient(size, divisor) => format!("({})/{divisor}", size.text(name)),
                Atom::Least(a, b) => format!("min({}, {})", a.text(name), b.text(name)),
            });
            let scale = (coefficient.unsigned_abs() != 1 || factors.len() == 0)
                .then(|| coefficient.unsigned_abs().to_string());
            let sign = if coefficient < 0 { '-' } else { '+' };
            format!(
                "{sign}{}",
                scale
                    .into_iter()
                    .chain(factors)
                    .collect::<Vec<_>>()
                    .join("*")
            )
        });
        match terms.collect::<String>().trim_start_matches('+') {
            "" => "0".into(),
            text => text.into(),
        }
    }
}

impl fmt::Debug for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(&|symbol| format!("s{}", symbol.0)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::kernels::testing::seeded;

    const RANGES: [[i64; 2]; 2] = [[0, 9], [3, 40]];

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn an_expression_has_the_value_of_its_steps_within_its_bounds(
            steps in prop::collection::vec((0..5u8, any::<prop::sample::Index>(), -6..7i64), 1..7),
            point in [0..=9i64, 3..=40i64],
        ) {
            let mut known = vec![(Size::from(Symbol(0)), point[0]), (Symbol(1).into(), point[1])];
            for (kind, other, number) in steps {
                let ((a, x), (b, y)) = (known[known.len() - 1].clone(), other.get(&known).clone());
                known.push(match kind {
                    0 => (a + b + number, x + y + number),
                    1 => (a - b * number, x - y * number),
                    2 if x.abs() < 99 && y.abs() < 99 => {
                        prop_assert!(b.is(0) || (&a * &b).exact_div(&b) == Some(a.clone()));
                        (a * b, x * y)
                    }
                    3 => (Size::least(a, b), x.min(y)),
                    _ => (a.floor_div(number.abs() + 1), x.div_euclid(number.abs() + 1)),
                });
            }
            for (size, value) in known {
                let [low, high] = size.bounds(&RANGES);
                prop_assert!(size.at(&point) == value && (low..=high).contains(&value), "{size:?}");
            }
        }
    }

    #[test]
    fn two_halvings_are_one_quartering() {
        let halved = |size: Size| (size - 1).floor_div(2) + 1;
        assert_eq!(
            halved(halved(Symbol(0).into())),
            (Size::from(Symbol(0)) + 3).floor_div(4)
        );
    }
}
