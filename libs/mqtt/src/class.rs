//! The four classes, their marks, and how a class and a number make a lane's priority.

use std::fmt;
use std::str::FromStr;

use crate::Lane;

/// The bits of the ToS byte that carry the class. The others are left as they are.
const CLASS_BITS: u8 = 0x18;

/// In order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Routine,
    Priority,
    Immediate,
    Flash,
}

#[derive(Debug, thiserror::Error)]
#[error("expected FLASH, IMMEDIATE, PRIORITY or ROUTINE")]
pub struct ClassError;

impl Class {
    pub const ALL: [Self; 4] = [Self::Routine, Self::Priority, Self::Immediate, Self::Flash];

    pub fn name(self) -> &'static str {
        ["ROUTINE", "PRIORITY", "IMMEDIATE", "FLASH"][self as usize]
    }

    /// The ToS byte for this class on a socket that has `base`.
    pub fn tos(self, base: u8) -> u8 {
        (base & !CLASS_BITS) | (self as u8) << CLASS_BITS.trailing_zeros()
    }

    /// The lane of a rule. Any class outranks [`Lane::default`], and then a higher number wins.
    pub fn lane(self, number: i32) -> Lane {
        Lane { priority: ((self as i64 + 1) << 32) + i64::from(number.abs_diff(i32::MIN)), id: 0 }
    }
}

impl Lane {
    /// The class that [`Class::lane`] put in its priority, or `None` where no rule matched.
    pub fn class(self) -> Option<Class> {
        Class::ALL.get(usize::try_from((self.priority >> 32) - 1).ok()?).copied()
    }
}

impl FromStr for Class {
    type Err = ClassError;

    fn from_str(text: &str) -> Result<Self, ClassError> {
        let is_named = |class: &Self| class.name().eq_ignore_ascii_case(text);
        Self::ALL.into_iter().find(is_named).ok_or(ClassError)
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_replaces_two_bits() {
        assert_eq!(Class::ALL.map(|class| class.tos(0)), [0x00, 0x08, 0x10, 0x18]);
        assert_eq!((Class::Flash.tos(0xA0), Class::Routine.tos(0xFF)), (0xB8, 0xE7));
    }

    #[test]
    fn a_match_comes_first_then_the_class_then_the_number() {
        let mut below = Lane::default();
        assert_eq!(below.class(), None);
        for class in Class::ALL {
            for number in [i32::MIN, -1, 0, 100, i32::MAX] {
                let lane = class.lane(number);
                assert!(lane > below, "{class} {number}");
                assert_eq!(lane.class(), Some(class));
                below = lane;
            }
        }
    }
}
