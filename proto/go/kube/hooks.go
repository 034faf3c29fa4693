package kube

import (
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var (
	shell      = regexp.MustCompile(`(^|/)(sh|bash|ash|dash)$`)
	sleep      = regexp.MustCompile(`(^|/)sleep$`)
	sleepTime  = regexp.MustCompile(`^(\d+)(?:\.\d*)?([sm]?)$`)
	commandEnd = regexp.MustCompile(`;|\n|&&`)
	word       = regexp.MustCompile(`\S+`)
)

// The regular containers stop side by side, so the shortest sleep counts. Native sidecars wait for them.
func stopDelaySeconds(spec *corev1.PodSpec) int64 {
	if len(spec.Containers) == 0 {
		return 0
	}
	delay := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if spec.TerminationGracePeriodSeconds != nil {
		delay = *spec.TerminationGracePeriodSeconds
	}
	for _, container := range spec.Containers {
		delay = min(delay, sleepSeconds(container.Lifecycle))
	}
	return max(delay, 0)
}

func sleepSeconds(hooks *corev1.Lifecycle) int64 {
	switch {
	case hooks == nil || hooks.PreStop == nil:
		return 0
	case hooks.PreStop.Sleep != nil:
		return hooks.PreStop.Sleep.Seconds
	case hooks.PreStop.Exec != nil:
		return commandSleep(hooks.PreStop.Exec.Command)
	}
	return 0
}

func commandSleep(command []string) int64 {
	if len(command) >= 3 && shell.MatchString(command[0]) && (command[1] == "-c" || command[1] == "-ec") {
		script := strings.TrimLeft(command[2], " \t\n\f\r")
		command = word.FindAllString(commandEnd.Split(script, 2)[0], -1)
	}
	if len(command) != 2 || !sleep.MatchString(command[0]) {
		return 0
	}
	parts := sleepTime.FindStringSubmatch(command[1])
	if parts == nil {
		return 0
	}
	whole, err := strconv.ParseUint(parts[1], 10, 32)
	if err != nil {
		return 0
	}
	if parts[2] == "m" {
		whole *= 60
	}
	return int64(whole)
}
