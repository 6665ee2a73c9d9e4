package api

import "github.com/kubectl-grove/grove/internal/kube"

// UnmarshalJSON keeps a set whose spec does not decode, and sets Unreadable.
func (s *PodCliqueSet) UnmarshalJSON(data []byte) (err error) {
	*s = PodCliqueSet{}
	s.Unreadable, err = kube.DecodeLeniently(data, &s.TypeMeta, &s.ObjectMeta, &s.Spec, &s.Status)
	return err
}

// UnmarshalJSON keeps a clique whose spec does not decode, and sets Unreadable.
func (c *PodClique) UnmarshalJSON(data []byte) (err error) {
	*c = PodClique{}
	c.Unreadable, err = kube.DecodeLeniently(data, &c.TypeMeta, &c.ObjectMeta, &c.Spec, &c.Status)
	return err
}
