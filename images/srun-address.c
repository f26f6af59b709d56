// Has srun give the controller an address in place of its host name.
//
// For each step, srun sends its short host name, and the controller resolves
// that whenever it calls srun. Outside the cluster a pod's name means nothing:
// the call is lost, and Slurm 24.11 answers nobody while it retries. Slurm has
// no setting for the name, so this library replaces the function that srun
// takes it from. An address needs no look-up.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/socket.h>

// This end of srun's latest connection to another machine. When a step is made, that is the one to
// the controller, so the address is right with several interfaces and with either family.
static char address[NI_MAXHOST];
// Nobody waits for this, since connect may run in a signal handler or after a fork.
static atomic_flag busy = ATOMIC_FLAG_INIT;

static bool is_routable(const struct sockaddr_storage *own)
{
	const struct in6_addr *v6 = &((const struct sockaddr_in6 *)own)->sin6_addr;
	in_addr_t network = ntohl(((const struct sockaddr_in *)own)->sin_addr.s_addr) >> 24;

	if (own->ss_family == AF_INET)
		return network != 0 && network != IN_LOOPBACKNET;
	return own->ss_family == AF_INET6 && !IN6_IS_ADDR_UNSPECIFIED(v6) && !IN6_IS_ADDR_LOOPBACK(v6) &&
	       !IN6_IS_ADDR_LINKLOCAL(v6) && !IN6_IS_ADDR_V4MAPPED(v6);
}

static void remember(int fd)
{
	struct sockaddr_storage own = {0};
	int type;
	socklen_t size = sizeof(own), type_size = sizeof(type);

	if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &type_size) || type != SOCK_STREAM ||
	    getsockname(fd, (struct sockaddr *)&own, &size) || !is_routable(&own) || atomic_flag_test_and_set(&busy))
		return;
	getnameinfo((struct sockaddr *)&own, size, address, sizeof(address), NULL, 0, NI_NUMERICHOST);
	atomic_flag_clear(&busy);
}

int connect(int fd, __CONST_SOCKADDR_ARG peer, socklen_t size)
{
	static _Atomic(__typeof__(connect) *) next;

	if (!next)
		next = dlsym(RTLD_NEXT, "connect");
	int result = next(fd, peer, size), cause = errno;
	if (result == 0 || cause == EINPROGRESS)
		remember(fd);
	errno = cause;
	return result;
}

char *xshort_hostname(void)
{
	char *(*host_name)(void) = dlsym(RTLD_NEXT, "xshort_hostname");
	// Slurm frees the result with its own allocator.
	char *(*copy)(const char *) = dlsym(RTLD_DEFAULT, "slurm_xstrdup");
	// Behind NAT, only the admin knows where the controller finds this pod.
	const char *given = getenv("SAGENT_SRUN_HOST");
	char *result = NULL;

	if (copy && given && *given)
		return copy(given);
	if (copy && !atomic_flag_test_and_set(&busy)) {
		if (*address)
			result = copy(address);
		atomic_flag_clear(&busy);
	}
	return result ? result : host_name();
}
