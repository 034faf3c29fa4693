package kube

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

// FromPersistentVolumeClaim converts a PersistentVolumeClaim.
func FromPersistentVolumeClaim(claim *corev1.PersistentVolumeClaim) *plannerv1.VolumeClaim {
	return &plannerv1.VolumeClaim{
		Namespace:   claim.Namespace,
		Name:        claim.Name,
		VolumeName:  claim.Spec.VolumeName,
		AccessModes: each(claim.Spec.AccessModes, func(mode corev1.PersistentVolumeAccessMode) string { return string(mode) }),
	}
}

// FromVolumeAttachment converts a VolumeAttachment.
func FromVolumeAttachment(attachment *storagev1.VolumeAttachment) *plannerv1.VolumeAttachment {
	return &plannerv1.VolumeAttachment{
		Name:        attachment.Name,
		NodeName:    attachment.Spec.NodeName,
		VolumeName:  orZero(attachment.Spec.Source.PersistentVolumeName),
		DetachError: orZero(attachment.Status.DetachError).Message,
	}
}
