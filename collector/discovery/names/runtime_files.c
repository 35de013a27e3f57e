#include "discovery/names/runtime_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/diagnose.h"
#include "base/text.h"
#include "discovery/names/identity.h"
#include "discovery/names/json_filter.h"

#define FILE_SIZE_MAX (8 << 20)
#define DESCRIPTORS_TO_OPEN_HOME 2
#define RUNTIME_LABELS_MAX 128
#define TASKS "io.containerd.runtime.v2.task"

/* One container's search. */
struct search {
	struct identity *identity;
	int base_fd; /* the node's root, or a user's home */
	bool in_home;
	int64_t known_ns;    /* a file with this modification time has been read before */
	const char *runtime; /* whose files are being read */
	bool found;
	bool has_store; /* a directory was seen in which its files could yet appear */
	bool is_short;	/* of descriptors or memory, so its files may have been missed */
	char docker_root[PATH_MAX];
};

/* The keys under which a runtime notes what the kubelet told it. */
struct pod_keys {
	const char *runtime;
	const char *namespace, *pod, *pod_uid, *container, *image, *type, *sandbox_type;
};

#define KEY_NAMESPACE "io.kubernetes.pod.namespace"
#define KEY_POD "io.kubernetes.pod.name"
#define KEY_POD_UID "io.kubernetes.pod.uid"
#define KEY_CONTAINER "io.kubernetes.container.name"
#define KEY_DOCKER_TYPE "io.kubernetes.docker.type"
#define KEY_CRIO(name) "io.kubernetes.cri-o." name
#define KEY_CRI(name) "io.kubernetes.cri." name
#define KEY_NERDCTL_NAME "nerdctl/name"

static const struct pod_keys pod_keys[] = {
	{ "containerd", KEY_CRI("sandbox-namespace"), KEY_CRI("sandbox-name"),
	  KEY_CRI("sandbox-uid"), KEY_CRI("container-name"), KEY_CRI("image-name"),
	  KEY_CRI("container-type"), "sandbox" },
	{ "cri-o", KEY_NAMESPACE, KEY_POD, KEY_POD_UID, KEY_CONTAINER, KEY_CRIO("ImageName"),
	  KEY_CRIO("ContainerType"), "sandbox" },
	{ "docker", KEY_NAMESPACE, KEY_POD, KEY_POD_UID, KEY_CONTAINER, "", KEY_DOCKER_TYPE,
	  "podsandbox" },
};

static const struct json_shape annotation_members[] = {
	{ KEY_CRI("sandbox-namespace") },
	{ KEY_CRI("sandbox-name") },
	{ KEY_CRI("sandbox-uid") },
	{ KEY_CRI("container-name") },
	{ KEY_CRI("image-name") },
	{ KEY_CRI("container-type") },
	{ KEY_CRIO("ImageName") },
	{ KEY_CRIO("ContainerType") },
	{ KEY_NAMESPACE },
	{ KEY_POD },
	{ KEY_POD_UID },
	{ KEY_CONTAINER },
	{ KEY_DOCKER_TYPE },
	{ KEY_NERDCTL_NAME },
	{},
};

static const struct json_shape bundle_shape = {
	.members = JSON_MEMBERS({ "annotations", annotation_members }),
};
static const struct json_shape docker_shape = {
	.members = JSON_MEMBERS(
		{ "Name" },
		{ "Config", JSON_MEMBERS({ "Image" }, { "Labels", annotation_members }) }),
};
static const struct json_shape docker_labels_shape = {
	.members = JSON_MEMBERS({ "Config", JSON_MEMBERS({ "Labels" }) }),
};
static const struct json_shape docker_daemon_shape = { .members = JSON_MEMBERS({ "data-root" }) };
static const struct json_shape podman_shape = {
	.members = JSON_MEMBERS({ "id" }, { "names" }, { "metadata" }),
	.split = true,
};

static int open_resolving(int dir_fd, const char *path, int flags, uint64_t resolve)
{
	struct open_how how = { .flags = flags | O_CLOEXEC, .resolve = resolve };

	return (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof(how));
}

static bool is_shortage(int error_number)
{
	return error_number == EMFILE || error_number == ENFILE || error_number == ENOMEM;
}

/* A user may leave anything in a home: a pipe, or a link to a file that only root can read. */
static int open_file(struct search *search, const char *path)
{
	const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	int fd;

	if (search->in_home)
		fd = open_resolving(search->base_fd, path, flags,
				    RESOLVE_BENEATH | RESOLVE_NO_XDEV);
	else
		fd = openat(search->base_fd, path, flags);
	search->is_short |= fd < 0 && is_shortage(errno);
	return fd;
}

static void sift_file(struct search *search, const char *path, const struct json_shape *shape,
		      int (*found)(const json_t *, bool, void *))
{
	_cleanup_(json_filter_done) struct json_filter filter = { shape, found, search };
	_cleanup_close_ int fd = open_file(search, path);
	bool may_name = !search->found && shape != &docker_daemon_shape;
	struct stat status;
	int64_t changed_ns;
	char chunk[16384];
	ssize_t length;

	if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
		return;
	changed_ns = status.st_mtim.tv_sec * (int64_t)NS_PER_SECOND + status.st_mtim.tv_nsec;
	if (may_name && search->known_ns && changed_ns == search->known_ns)
		return;
	for (size_t total = 0; total < FILE_SIZE_MAX && !search->found; total += length) {
		length = read(fd, chunk, sizeof(chunk));
		if (length <= 0 || json_filter_feed(&filter, chunk, length) < 0)
			break;
	}
	if (may_name && search->found)
		search->identity->file_changed_ns = changed_ns;
	explicit_bzero(chunk, sizeof(chunk));
}

/* Notes that the store exists, and reads STORE/ID/FILE. */
static void sift_container_file(struct search *search, const char *store, const char *file,
				const struct json_shape *shape,
				int (*found)(const json_t *, bool, void *))
{
	_cleanup_close_ int fd = search->found ? -1 : open_file(search, store);
	_cleanup_free_ char *path = NULL;

	if (fd < 0 || asprintf(&path, "%s/%s/%s", store, search->identity->container_id, file) < 0)
		return;
	search->has_store = true;
	sift_file(search, path, shape, found);
}

/*
 * Anyone who runs a container can give it these keys, so they count only for a kubelet's. A runtime
 * sets its own keys itself, but copies another runtime's from what the pod's author wrote.
 */
static void take_pod_keys(const struct search *search, const json_t *keys)
{
	struct identity *identity = search->identity;

	if (search->in_home || (!identity->pod_uid && !identity->is_sandbox))
		return;
	for (const struct pod_keys *key = pod_keys; key < pod_keys + ARRAY_SIZE(pod_keys); key++) {
		const char *type = json_text(keys, key->type);

		if (!type || !text_equal(key->runtime, search->runtime))
			continue;
		identity->is_sandbox = text_equal(type, key->sandbox_type);
		identity_fill(&identity->runtime, key->runtime);
		identity_fill(&identity->namespace, json_text(keys, key->namespace));
		identity_fill(&identity->pod, json_text(keys, key->pod));
		identity_fill(&identity->pod_uid, json_text(keys, key->pod_uid));
		if (!identity->is_sandbox) {
			identity_fill(&identity->container, json_text(keys, key->container));
			identity_fill(&identity->image, json_text(keys, key->image));
		}
		return;
	}
}

static int take_bundle(const json_t *bundle, _unused_ bool is_element, void *context)
{
	const json_t *annotations = json_object_get(bundle, "annotations");
	struct search *search = context;

	take_pod_keys(search, annotations);
	if (!search->identity->pod_uid)
		identity_fill(&search->identity->name, json_text(annotations, KEY_NERDCTL_NAME));
	search->found = true;
	return 0;
}

static void search_containerd_tasks(struct search *search, const char *tasks)
{
	_cleanup_close_ int fd = search->found ? -1 : open_file(search, tasks);
	DIR *namespaces = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;
	char store[PATH_MAX];

	if (!namespaces)
		return;
	(void)TAKE_FD(fd);
	while ((entry = readdir(namespaces))) {
		/* Docker's bundles hold no names. */
		if (entry->d_name[0] == '.' || text_equal(entry->d_name, "moby"))
			continue;
		snprintf(store, sizeof(store), "%s/%s", tasks, entry->d_name);
		sift_container_file(search, store, "config.json", &bundle_shape, take_bundle);
	}
	closedir(namespaces);
}

static void search_containerd(struct search *search)
{
	search_containerd_tasks(search, "run/containerd/" TASKS);
	search_containerd_tasks(search, "run/k3s/containerd/" TASKS);
	search_containerd_tasks(search, "run/k0s/containerd/" TASKS);
	search_containerd_tasks(search, "var/snap/microk8s/common/run/containerd/" TASKS);
}

static void search_crio(struct search *search)
{
	sift_container_file(search, "run/containers/storage/overlay-containers",
			    "userdata/config.json", &bundle_shape, take_bundle);
}

static int take_docker(const json_t *container, _unused_ bool is_element, void *context)
{
	const json_t *config = json_object_get(container, "Config");
	const char *name = json_text(container, "Name");
	struct search *search = context;
	struct identity *identity = search->identity;

	take_pod_keys(search, json_object_get(config, "Labels"));
	if (!identity->pod_uid) {
		identity_fill(&identity->name, name ? text_after(name, "/") ?: name : NULL);
		identity_fill(&identity->image, json_text(config, "Image"));
	}
	search->found = true;
	return 0;
}

static int take_docker_labels(const json_t *container, _unused_ bool is_element, void *context)
{
	struct label items[RUNTIME_LABELS_MAX];
	struct search *search = context;
	size_t count = 0;
	const char *key;
	json_t *value;

	json_object_foreach(json_object_get(json_object_get(container, "Config"), "Labels"), key,
			    value)
		if (count < ARRAY_SIZE(items) &&
		    json_string_length(value) <= IDENTITY_TEXT_LENGTH_MAX)
			items[count++] = (struct label){ key, json_string_value(value) };
	search->identity->runtime_labels = labels_new(items, count);
	search->found = true;
	return 0;
}

static int take_docker_root(const json_t *settings, _unused_ bool is_element, void *context)
{
	const char *root = json_text(settings, "data-root");
	struct search *search = context;

	if (root)
		snprintf(search->docker_root, sizeof(search->docker_root), "%s/containers",
			 root + strspn(root, "/"));
	return 0;
}

static void search_docker(struct search *search)
{
	strcpy(search->docker_root,
	       search->in_home ? ".local/share/docker/containers" : "var/lib/docker/containers");
	if (!search->in_home)
		sift_file(search, "etc/docker/daemon.json", &docker_daemon_shape, take_docker_root);
	sift_container_file(search, search->docker_root, "config.v2.json", &docker_shape,
			    take_docker);
	if (!search->found || search->identity->pod_uid)
		return;
	/* By themselves, so that labels that are too large do not cost the container its name. */
	search->found = false;
	sift_container_file(search, search->docker_root, "config.v2.json", &docker_labels_shape,
			    take_docker_labels);
	search->found = true;
}

static int take_podman(const json_t *container, bool is_element, void *context)
{
	struct search *search = context;
	struct identity *identity = search->identity;
	json_t *metadata;

	search->has_store = true;
	if (!is_element || !text_equal(json_text(container, "id"), identity->container_id))
		return 0;
	identity_fill(&identity->name,
		      json_string_value(json_array_get(json_object_get(container, "names"), 0)));
	metadata = json_loads(json_text(container, "metadata") ?: "{}", 0, NULL);
	identity_fill(&identity->image, json_text(metadata, "image-name"));
	json_decref(metadata);
	search->found = true;
	return 0;
}

static void search_podman(struct search *search)
{
	static const char *const lists[] = {
		"var/lib/containers/storage/overlay-containers/containers.json",
		"var/lib/containers/storage/overlay-containers/volatile-containers.json",
		"run/containers/storage/overlay-containers/volatile-containers.json",
		"var/lib/containers/storage/vfs-containers/containers.json",
		"var/lib/containers/storage/btrfs-containers/containers.json",
		"var/lib/containers/storage/zfs-containers/containers.json",
	};

	for (size_t i = 0; i < ARRAY_SIZE(lists) && !search->found; i++) {
		const char *rest = text_after(lists[i], "var/lib/");
		char in_home[PATH_MAX];

		snprintf(in_home, sizeof(in_home), ".local/share/%s", rest ?: "");
		if (rest || !search->in_home)
			sift_file(search, search->in_home ? in_home : lists[i], &podman_shape,
				  take_podman);
	}
}

/* The user in whose home the container's files are, or 0. */
static uid_t find_user(const struct identity *identity, const char *cgroup_path)
{
	const char *service = strstr(cgroup_path, "/user@");

	if (identity->pod_uid)
		return 0;
	if (identity->user)
		return identity->user;
	/* The agent may run as that user. */
	return service ? strtoul(service + strlen("/user@"), NULL, 10) : 0;
}

/* Only if the kernel has the path at hand: other containers' names must not wait for a file server.
 */
static int open_home(int root_fd, uid_t uid)
{
	_cleanup_close_ int fd = openat(root_fd, "etc/passwd", O_RDONLY | O_CLOEXEC);
	FILE *users = fd < 0 ? NULL : fdopen(fd, "r");
	struct passwd entry, *user;
	char line[4096];
	int home_fd = -1;

	if (!users)
		return -1;
	(void)TAKE_FD(fd);
	while (home_fd < 0 && fgetpwent_r(users, &entry, line, sizeof(line), &user) == 0)
		if (user->pw_uid == uid)
			home_fd = open_resolving(root_fd, user->pw_dir, O_PATH | O_DIRECTORY,
						 RESOLVE_IN_ROOT | RESOLVE_CACHED);
	fclose(users);
	return home_fd;
}

int runtime_files_read(const char *root, const char *cgroup_path, struct identity *identity)
{
	static const struct {
		const char *runtime;
		void (*search)(struct search *search);
		bool can_be_rootless;
	} runtimes[] = {
		{ "containerd", search_containerd },
		{ "cri-o", search_crio },
		{ "docker", search_docker, true },
		{ "podman", search_podman, true },
	};
	_cleanup_close_ int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	uid_t user = find_user(identity, cgroup_path);
	_cleanup_close_ int home_fd = user ? open_home(root_fd, user) : -1;
	struct search search = { identity, user ? home_fd : root_fd, .in_home = user != 0,
				 .known_ns = identity->file_changed_ns };
	/* Kata runs under containerd or CRI-O, and a bare id can be anyone's. */
	bool is_open = !identity->runtime || text_equal(identity->runtime, "kata");

	if (search.base_fd < 0 &&
	    descriptors_spare(DESCRIPTORS_TO_OPEN_HOME) < DESCRIPTORS_TO_OPEN_HOME)
		return -EMFILE;
	for (size_t i = 0; i < ARRAY_SIZE(runtimes) && search.base_fd >= 0; i++) {
		if ((!is_open && !text_equal(identity->runtime, runtimes[i].runtime)) ||
		    (search.in_home && !runtimes[i].can_be_rootless))
			continue;
		search.runtime = runtimes[i].runtime;
		runtimes[i].search(&search);
		if (search.found) {
			identity_fill(&identity->runtime, runtimes[i].runtime);
			return 0;
		}
	}
	if (search.is_short)
		return -EMFILE;
	return search.has_store ? -EAGAIN : -ENOENT;
}
