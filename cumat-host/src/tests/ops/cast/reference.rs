//! Casts of numbers that are given as bits, in integer arithmetic, with no conversion by the compiler or by a
//! library.

use fastrand::Rng;

/// How a type lays out its bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Integer { bits: u32, is_signed: bool },
    Float { bits: u32, fraction_bits: u32 },
}

/// A finite number is `digits * 2^exponent`.
#[derive(Clone, Copy)]
enum Value {
    Finite { is_negative: bool, digits: u128, exponent: i32 },
    Infinite { is_negative: bool },
    Nan,
}

fn ones(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

/// `digits * 2^shift` without its fraction, or something over 2^100 if it is that large.
fn shifted(digits: u128, shift: i32) -> u128 {
    match shift {
        ..0 => digits.checked_shr(shift.unsigned_abs()).unwrap_or(0),
        _ => digits << (shift as u32).min(digits.leading_zeros().saturating_sub(2)),
    }
}

impl Format {
    /// That of the type with this name in Rust.
    pub fn of(name: &str) -> Self {
        let bits = name.trim_start_matches(char::is_alphabetic).parse().unwrap();
        match name {
            "bf16" => Self::Float { bits, fraction_bits: 7 },
            "f16" => Self::Float { bits, fraction_bits: 10 },
            "f32" => Self::Float { bits, fraction_bits: 23 },
            "f64" => Self::Float { bits, fraction_bits: 52 },
            _ => Self::Integer { bits, is_signed: name.starts_with('i') },
        }
    }

    pub fn bits(self) -> u32 {
        let (Self::Integer { bits, .. } | Self::Float { bits, .. }) = self;
        bits
    }

    pub fn is_nan(self, number: u64) -> bool {
        matches!(self.decode(number), Value::Nan)
    }

    /// The bits of a number as one of `to`, and whether it fits.
    pub fn cast(self, number: u64, to: Self) -> (u64, bool) {
        to.encode(self.decode(number))
    }

    fn decode(self, number: u64) -> Value {
        let has_top_bit = number >> (self.bits() - 1) != 0;
        match self {
            Self::Integer { bits, is_signed } => {
                let is_negative = is_signed && has_top_bit;
                let size = if is_negative { number.wrapping_neg() & ones(bits) } else { number };
                Value::Finite { is_negative, digits: size.into(), exponent: 0 }
            }
            Self::Float { bits, fraction_bits } => {
                let (is_negative, top) = (has_top_bit, ones(bits - 1 - fraction_bits));
                let (field, fraction) = (number >> fraction_bits & top, number & ones(fraction_bits));
                match (field == top, fraction) {
                    (true, 0) => Value::Infinite { is_negative },
                    (true, _) => Value::Nan,
                    _ => Value::Finite {
                        is_negative,
                        digits: (fraction | field.min(1) << fraction_bits).into(),
                        exponent: field.max(1) as i32 - (top / 2) as i32 - fraction_bits as i32,
                    },
                }
            }
        }
    }

    fn encode(self, value: Value) -> (u64, bool) {
        let (is_negative, digits, exponent) = match (value, self) {
            (Value::Nan, Self::Integer { .. }) => return (0, false),
            (Value::Nan, Self::Float { bits, .. }) => return (ones(bits - 1), true),
            (Value::Infinite { is_negative }, _) => (is_negative, 1, 2000),
            (Value::Finite { is_negative, digits, exponent }, _) => (is_negative, digits, exponent),
        };
        match self {
            Self::Integer { bits, is_signed } => {
                let size = shifted(digits, exponent) as i128;
                let whole = if is_negative { -size } else { size };
                let least = if is_signed { -1 << (bits - 1) } else { 0 };
                let kept = whole.clamp(least, least + i128::from(ones(bits)));
                (kept as u64 & ones(bits), kept == whole)
            }
            Self::Float { bits, fraction_bits } => {
                let (sign, top) = (u64::from(is_negative) << (bits - 1), ones(bits - 1 - fraction_bits));
                let Some(highest) = digits.checked_ilog2() else { return (sign, true) };
                // The exponents of the last place: that of a subnormal, and that of this number.
                let finest = 1 - (top / 2) as i32 - fraction_bits as i32;
                let place = (exponent + highest as i32 - fraction_bits as i32).max(finest);
                let halves = shifted(digits, exponent - place + 1);
                let is_exact = shifted(halves, place - 1 - exponent) == digits;
                let goes_up = halves & 1 == 1 && (!is_exact || halves & 2 == 2);
                // A carry out of the fraction raises the exponent, as it should.
                let size = (((place - finest) as u128) << fraction_bits) + halves / 2 + u128::from(goes_up);
                (sign | size.min(u128::from(top) << fraction_bits) as u64, true)
            }
        }
    }

    /// Numbers at and next to each point where a cast to `to` changes its behaviour: the ends of both types,
    /// the powers of two, and ties.
    pub fn edges(self, to: Self) -> Vec<u64> {
        let tie = match to {
            Self::Float { fraction_bits, .. } => fraction_bits as i32 + 1,
            Self::Integer { bits, .. } => bits as i32 - 1,
        };
        let mut values = vec![Value::Nan];
        let powers = [-1074, -150, -149, -134, -133, -127, -25, -24, -15, -1, 0, 7, 8, 15, 16, 24, 31];
        for power in powers.into_iter().chain([32, 53, 54, 62, 63, 64, 127, 128, 1024]) {
            for digits in [1 << tie, (1 << tie) + 1, (1 << tie) + 3, (2 << tie) - 1] {
                let finite = |is_negative| Value::Finite { is_negative, digits, exponent: power - tie };
                values.extend([false, true].map(finite));
            }
        }
        let near = |value| [u64::MAX, 0, 1].map(|step| self.encode(value).0.wrapping_add(step));
        let mut numbers = Vec::from_iter(values.into_iter().flat_map(near).map(|it| it & ones(self.bits())));
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }

    /// Any bits, or a number of about the size that some integer type holds.
    pub fn random(self, rng: &mut Rng) -> u64 {
        let (digits, exponent) = (rng.u64(..).into(), -rng.i32(0..70));
        match rng.u8(..4) {
            0 => rng.u64(..) & ones(self.bits()),
            _ => self.encode(Value::Finite { is_negative: rng.bool(), digits, exponent }).0,
        }
    }
}

#[test]
fn it_agrees_with_the_language() {
    let (rng, [double, single, long, byte]) =
        (&mut Rng::with_seed(1), ["f64", "f32", "i64", "u8"].map(Format::of));
    for bits in (0..2000).map(|_| double.random(rng)).chain(double.edges(single)) {
        let value = f64::from_bits(bits);
        assert!(value.is_nan() || double.cast(bits, single).0 == (value as f32).to_bits().into(), "{value}");
        assert_eq!(double.cast(bits, long).0, value as i64 as u64, "{value}");
        assert_eq!(double.cast(bits, byte), ((value as u8).into(), value > -1.0 && value < 256.0));
        assert_eq!(long.cast(bits, single).0, (bits as i64 as f32).to_bits().into());
    }
}
