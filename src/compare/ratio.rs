//! How many times as fast one series of runs is as another, and how sure that is.

use serde::Serialize;

/// The quantiles of Student's t distribution for 95% on both sides, from one degree of freedom on.
const T: [f64; 10] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];

#[derive(Serialize)]
pub struct Ratio {
    /// The geometric mean of the rounds' ratios. It is above 1 if rsamsh is faster.
    pub ratio: f64,
    /// Its confidence interval for 95%, which takes at least two rounds.
    pub interval: Option<[f64; 2]>,
    /// The interval does not rule out that both are as fast.
    pub is_noise: bool,
}

impl Ratio {
    /// Each round's two runs follow each other, so their ratio cancels what changes slowly on the machine.
    pub fn of(with: &[f64], without: &[f64]) -> Self {
        let logs =
            Vec::from_iter(without.iter().zip(with).map(|(without, with)| (without / with).ln()));
        let rounds = logs.len() as f64;
        let mean = logs.iter().sum::<f64>() / rounds;
        let interval = logs.len().checked_sub(2).map(|at| {
            // Beyond the table, this is within 1% of the quantile.
            let t = T.get(at).copied().unwrap_or(1.96 + 2.6 / (rounds - 1.0));
            let variance =
                logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (rounds - 1.0);
            [-t, t].map(|t| (mean + t * (variance / rounds).sqrt()).exp())
        });
        let is_noise = interval.is_none_or(|[low, high]| (low..=high).contains(&1.0));
        Self { ratio: mean.exp(), interval, is_noise }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_gain_is_told_from_a_larger_but_unsteady_one() {
        let steady = Ratio::of(&[1.0, 2.0, 1.0], &[1.10, 2.22, 1.09]);
        let [low, high] = steady.interval.unwrap();
        assert!((low - 1.0754).abs() < 1e-3 && (high - 1.1251).abs() < 1e-3 && !steady.is_noise);
        assert!(
            Ratio::of(&[1.0; 3], &[1.5, 0.9, 1.4]).is_noise && Ratio::of(&[1.0], &[9.0]).is_noise
        );
    }

    #[test]
    fn equal_programs_are_called_different_one_time_in_twenty() {
        let mut random = fastrand::Rng::with_seed(1);
        for rounds in [2, 5, 30] {
            let mut times =
                || Vec::from_iter((0..rounds).map(|_| (0..6).map(|_| 1.0 + random.f64()).sum()));
            let alarms = (0..4000).filter(|_| !Ratio::of(&times(), &times()).is_noise).count();
            assert!((150..250).contains(&alarms), "{alarms} with {rounds} rounds");
        }
    }
}
