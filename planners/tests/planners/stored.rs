//! Problems and plans survive serde, and are validated on the way in.
#![cfg(feature = "serde")]

use crate::fast;
use crate::strategies::{problems, seeded};
use proptest::prelude::*;
use serde_json::{from_str, to_string};
use tenpool_planners::{Auto, Plan, Planner, Problem};

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn round_trips_change_nothing(problem in problems(8)) {
        prop_assert_eq!(&from_str::<Problem>(&to_string(&problem)?)?, &problem);
        if let Ok(plan) = Auto.plan(&problem, &fast()) {
            prop_assert_eq!(from_str::<Plan>(&to_string(&plan)?)?, plan);
        }
    }
}

#[test]
fn a_stored_problem_is_validated() {
    let error = |text| from_str::<Problem>(text).unwrap_err().to_string();
    assert!(
        error(r#"{"buffers":[{"lower":2,"upper":1,"size":8}]}"#)
            .starts_with("buffer 0: its lifetime")
    );
    assert!(
        error(r#"{"buffers":[{"lower":0,"upper":1,"size":8,"align":4}]}"#)
            .starts_with("unknown field `align`")
    );
}
