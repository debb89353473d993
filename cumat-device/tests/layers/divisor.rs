//! Division by multiplication is exact.

use cumat_device::raw::divisor::{Divisor, TileDivisor};

#[test]
fn divisor_is_exact_at_every_magnitude() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..100_000 {
        let d = (rng.u64(..) >> rng.u32(..64)).max(1);
        let n = rng.u64(..) >> rng.u32(..64);
        for n in [n, n / d * d, (n / d * d).wrapping_sub(1), u64::MAX] {
            assert_eq!(Divisor::new(d).div_rem(n), (n / d, n % d), "{n} / {d}");
        }
    }
}

#[test]
fn divisor_is_exact_in_32_bits() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..100_000 {
        let (d, n) = ((rng.u32(..) >> rng.u32(1..32)).max(1), rng.u32(..) >> rng.u32(..32));
        for n in [n, n / d * d, (n / d * d).wrapping_sub(1), u32::MAX] {
            assert_eq!(Divisor::new(d.into()).div_rem_u32(n), (n / d, n % d), "{n} / {d}");
        }
    }
}

#[test]
fn tile_divisor_is_exact_on_both_sides_of_every_multiple() {
    for d in 1..=TileDivisor::MAX {
        for multiple in (d..=TileDivisor::MAX).step_by(d as usize) {
            for n in [multiple - 1, multiple, TileDivisor::MAX] {
                assert_eq!(TileDivisor::new(d).div_rem(n), (n / d, n % d), "{n} / {d}");
            }
        }
    }
}
