//! Reads control groups, version 1 or 2.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The CPU time used so far, and how many CPUs may be used. That can be a fraction.
pub(super) struct CpuUse {
    pub time: Duration,
    pub allowed: f64,
}

/// The working set in bytes: what the group uses, less the file cache that it can drop at once.
pub(super) fn memory(dir: &Path) -> Result<u64, String> {
    let working_set = |dir: &Path, usage, inactive| {
        let cache = field(&dir.join("memory.stat"), inactive).unwrap_or(0);
        Some(number(&dir.join(usage))?.saturating_sub(cache))
    };
    let version_1 =
        || working_set(&under("memory", dir), "memory.usage_in_bytes", "total_inactive_file");
    let missing =
        || format!("{} has no memory.current or memory.usage_in_bytes to read", dir.display());
    working_set(dir, "memory.current", "inactive_file").or_else(version_1).ok_or_else(missing)
}

pub(super) fn cpu(dir: &Path) -> Result<CpuUse, String> {
    let time = (field(&dir.join("cpu.stat"), "usage_usec").map(Duration::from_micros))
        .or_else(|| number(&under("cpuacct", dir).join("cpuacct.usage")).map(Duration::from_nanos))
        .ok_or_else(|| format!("{} has no cpu.stat or cpuacct.usage to read", dir.display()))?;
    let sets = [
        dir.join("cpuset.cpus.effective"),
        under("cpuset", dir).join("cpuset.effective_cpus"),
        PathBuf::from("/sys/devices/system/cpu/online"),
    ];
    let cpus = sets.iter().find_map(|file| count_cpus(&read_to_string(file).ok()?));
    Ok(CpuUse { time, allowed: least(cpus, quota(&under("cpu", dir))) })
}

/// The CPUs that a process may run on, or its group's quota if that is less.
pub(super) fn cpus_allowed_to(proc: &Path, pid: u32) -> Result<f64, String> {
    let (own, its) = (proc.join("self"), proc.join(pid.to_string()));
    let read = |process: &Path, file| read_to_string(process.join(file)).unwrap_or_default();
    let (status, groups) = (read(&its, "status"), read(&its, "cgroup"));
    let cpus = status.lines().find_map(|line| count_cpus(line.strip_prefix("Cpus_allowed_list:")?));
    // A group in another container is not below our mount, but it is below that container's own.
    let seen_by = |process: &Path| {
        let dir = cpu_group(&groups, &read(process, "mountinfo"))?;
        Some(process.join("root").join(dir.strip_prefix("/").ok()?)).filter(|dir| dir.is_dir())
    };
    match seen_by(&own).or_else(|| seen_by(&its)) {
        Some(dir) => Ok(least(cpus, quota(&dir))),
        // Such as on a system with no cgroups.
        None if groups == read(&own, "cgroup") => Ok(least(cpus, None)),
        None => Err(format!(
            "the CPU quota of process {pid} is in a cgroup that this agent cannot see; run the \
             agent as the same user, or give --watch-cpus N"
        )),
    }
}

fn least(cpus: Option<f64>, quota: Option<f64>) -> f64 {
    let own_cpus = || std::thread::available_parallelism().map_or(1.0, |cpus| cpus.get() as f64);
    let cpus = cpus.unwrap_or_else(own_cpus);
    quota.map_or(cpus, |quota| quota.min(cpus))
}

/// The tightest quota of a group and its parents, in CPUs.
fn quota(dir: &Path) -> Option<f64> {
    let own = |dir: &Path| {
        let (time, period) = if let Ok(max) = read_to_string(dir.join("cpu.max")) {
            let (time, period) = max.trim().split_once(' ')?;
            (time.parse().ok()?, period.parse().ok()?)
        } else {
            (number(&dir.join("cpu.cfs_quota_us"))?, number(&dir.join("cpu.cfs_period_us"))?)
        };
        (time > 0 && period > 0).then(|| time as f64 / period as f64)
    };
    dir.ancestors().filter_map(own).min_by(f64::total_cmp)
}

/// The directory of a process's CPU group, from its `cgroup` file and a `mountinfo`. Both give
/// paths from the reader's cgroup namespace, so a group outside that starts with `/..`.
fn cpu_group(groups: &str, mounts: &str) -> Option<PathBuf> {
    let lists_cpu = |list: &str| list.split(',').any(|name| name == "cpu");
    let groups = || groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let version_1 = groups().find(|(controllers, _)| lists_cpu(controllers));
    let (_, path) =
        version_1.or_else(|| groups().find(|(controllers, _)| controllers.is_empty()))?;
    mounts.lines().find_map(|line| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let fits = match filesystem.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup", _, options] => version_1.is_some() && lists_cpu(options),
            ["cgroup2", ..] => version_1.is_none(),
            _ => false,
        };
        let mut fields = mount.split(' ').skip(3);
        let (root, mount_point) = (fields.next()?, fields.next()?);
        let below = Path::new(path).strip_prefix(root).ok().filter(|it| !it.starts_with(".."))?;
        fits.then(|| Path::new(mount_point).join(below))
    })
}

/// Version 1 has a tree for each controller. This is the same group in the tree of `controller`.
fn under(controller: &str, dir: &Path) -> PathBuf {
    let is_tree = |tree: &&Path| {
        let name = tree.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        name.split(',').all(|name| ["memory", "cpu", "cpuacct", "cpuset"].contains(&name))
    };
    let tree = dir.ancestors().filter(is_tree).last();
    let moved = tree
        .and_then(|tree| Some(tree.with_file_name(controller).join(dir.strip_prefix(tree).ok()?)));
    moved.filter(|moved| moved.exists()).unwrap_or_else(|| dir.to_owned())
}

/// Counts a list such as `0-3,8`.
fn count_cpus(list: &str) -> Option<f64> {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(f64::from(last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?) + 1.0)
    };
    list.trim().split(',').map(count).sum()
}

fn number(file: &Path) -> Option<u64> {
    read_to_string(file).ok()?.trim().parse().ok()
}

fn field(file: &Path, name: &str) -> Option<u64> {
    let text = read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (name, contents) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, contents).unwrap();
        }
        root
    }

    #[test]
    fn version_2_gives_the_working_set_and_the_tightest_quota_above() {
        let root = tree(&[
            ("pod/cpu.max", "50000 100000\n"),
            ("pod/shop/cpu.max", "max 100000\n"),
            ("pod/shop/cpu.stat", "usage_usec 2500000\nuser_usec 1\n"),
            ("pod/shop/memory.current", "9000\n"),
            ("pod/shop/memory.stat", "anon 1\ninactive_file 4000\n"),
        ]);
        let dir = root.path().join("pod/shop");
        assert_eq!(memory(&dir), Ok(5000));
        let used = cpu(&dir).unwrap();
        assert_eq!((used.time, used.allowed), (Duration::from_millis(2500), 0.5));
    }

    #[test]
    fn version_1_is_read_from_the_tree_of_any_controller() {
        let root = tree(&[
            ("memory/shop/memory.usage_in_bytes", "7000\n"),
            ("memory/shop/memory.stat", "inactive_file 1\ntotal_inactive_file 1000\n"),
            ("cpuacct/shop/cpuacct.usage", "3000000000\n"),
            ("cpu/shop/cpu.cfs_quota_us", "-1\n"),
            ("cpu/shop/cpu.cfs_period_us", "100000\n"),
            ("cpuset/shop/cpuset.effective_cpus", "0-2,7\n"),
        ]);
        for dir in ["memory/shop", "cpu/shop"].map(|dir| root.path().join(dir)) {
            assert_eq!(memory(&dir), Ok(6000));
            let used = cpu(&dir).unwrap();
            assert_eq!((used.time, used.allowed), (Duration::from_secs(3), 4.0));
        }
    }

    #[test]
    fn a_process_in_another_container_has_its_own_quota_or_none_that_is_known() {
        let mount = |root| format!("30 1 0:26 {root} /sys/fs/cgroup ro - cgroup2 cgroup2 rw\n");
        for (agent, shop) in [("/", "/../shop"), ("/docker/agent", "/docker/shop")] {
            let proc = tree(&[
                ("self/cgroup", &format!("0::{agent}\n")),
                ("self/mountinfo", &mount(agent)),
                ("self/root/sys/fs/cgroup/cpu.max", "10000 100000\n"),
                ("7/status", "Cpus_allowed_list:\t0-7\n"),
                ("7/cgroup", &format!("0::{shop}\n")),
                ("7/mountinfo", &mount(shop)),
                ("7/root/sys/fs/cgroup/cpu.max", "200000 100000\n"),
            ]);
            assert_eq!(cpus_allowed_to(proc.path(), 7), Ok(2.0));
            std::fs::remove_dir_all(proc.path().join("7/root")).unwrap();
            assert!(cpus_allowed_to(proc.path(), 7).unwrap_err().contains("--watch-cpus"));
        }
    }

    #[test]
    fn a_process_is_found_below_the_root_of_its_mount() {
        let mounts = "30 1 0:26 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n\
                      31 1 0:27 /docker/a /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n\
                      32 1 0:28 /docker/a /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n";
        let version_1 =
            cpu_group("3:cpuset:/docker/a\n2:cpu,cpuacct:/docker/a/shop\n0::/other\n", mounts);
        assert_eq!(version_1.unwrap(), Path::new("/sys/fs/cgroup/cpu,cpuacct/shop"));
        assert_eq!(
            cpu_group("0::/shop\n", mounts).unwrap(),
            Path::new("/sys/fs/cgroup/unified/shop")
        );
    }
}
